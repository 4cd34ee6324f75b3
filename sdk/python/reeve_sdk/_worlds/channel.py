import json
from collections.abc import Callable
from typing import TypeVar

from componentize_py_types import Err
from wit_world import exports
from wit_world.exports import translating
from wit_world.imports import service, types

from .._types import Audience, Event, Headers, Private
from ..channel import Channel, Input, Malformed, Message, Refused, Response, Retry
from .shared import Slot, dump, logged

R = TypeVar("R")
slot: Slot[Channel] = Slot(Channel)


class Setup(exports.Setup):
    def configure(self, settings: str) -> None:
        slot.configure(settings)


class Translating(exports.Translating):
    @logged
    def receive(self, input: translating.Input, state: str) -> translating.Output:
        given = Input(input.kind, input.meta, input.body)
        output = attempt(lambda: slot.plugin.receive(given, json.loads(state), HostService()))
        return translating.Output(
            events=[write_event(event) for event in output.events],
            skipped=list(output.skipped),
            actions=[types.Item(action.kind, dump(action.data)) for action in output.actions],
            state=None if output.state is None else dump(output.state),
        )

    @logged
    def deliver(self, message: translating.Message, state: str) -> str:
        given = Message(
            id=message.id,
            kind=message.kind,
            reply_to=json.loads(message.reply_to),
            text=message.text,
            maybe_sent=message.maybe_sent,
            data=json.loads(message.data),
        )
        return attempt(lambda: slot.plugin.deliver(given, json.loads(state), HostService()))


class HostService:
    def send(
        self, method: str, path: str, *, headers: Headers = (), body: bytes = b"", credential: str | None = None
    ) -> Response:
        try:
            response = service.send(service.Request(method, path, list(headers), body, credential))
        except Err as error:
            failure = Refused if isinstance(error.value, service.Error_Forbidden) else Retry
            raise failure(error.value.value) from None
        return Response(response.status, response.headers, response.body)


def attempt(call: Callable[[], R]) -> R:
    try:
        return call()
    except Malformed as failure:
        raise Err(translating.Failure_Malformed(str(failure))) from None
    except Refused as failure:
        raise Err(translating.Failure_Refused(str(failure))) from None
    except Retry as failure:
        raise Err(translating.Failure_Retry(translating.Delay(str(failure), failure.after_ms))) from None


def write_event(event: Event) -> types.Event:
    return types.Event(
        key=event.key,
        kind=event.kind,
        thread=event.thread,
        group=event.group,
        audience=write_audience(event.audience),
        author=types.Author(event.author.id, event.author.name, event.author.human, event.author.own),
        text=event.text,
        time=event.time,
        addressed=event.addressed,
        reply_to=dump(event.reply_to),
        data=dump(event.data),
    )


def write_audience(audience: Audience) -> types.Audience:
    match audience:
        case "public":
            return types.Audience_Public()
        case "team":
            return types.Audience_Team()
        case Private(conversation):
            return types.Audience_Private(conversation)
    raise TypeError('an audience is "public", "team" or Private(…)')
