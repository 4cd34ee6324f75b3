"""Uses the parts of the SDK that the template does not."""

import logging

from reeve_sdk import Author, Event, Json, Private, Problem, export
from reeve_sdk.channel import Action, Channel, Input, Message, Output, Retry, Service


@export
class Probe(Channel):
    own_user: str = "reeve"

    def configure(self) -> None:
        if not self.own_user:
            raise Problem(["own_user"], "it is empty")

    def receive(self, input: Input, state: Json, service: Service) -> Output:
        if input.kind == "throw":
            raise RuntimeError("asked to")
        print("printed", input.now)
        logging.warning("warned")
        event = Event(
            key="key",
            kind="edit",
            thread="thread",
            group="group",
            audience=Private("two") if input.has_secret("token") else "public",
            author=Author(id="id", name=self.own_user, human=True),
            text=input.body.decode(),
            time="2030-01-02T03:04:05Z",
            reply_to={"to": [1, 2]},
            data={"title": input.header("X-Title")},
        )
        actions = [Action.timer(5), Action.respond({"ok": True}), Action.connect("wss://chat.example")]
        actions += [Action.frame("hi"), Action.frame(b"\xff"), Action.restart()]
        return Output(
            events=[event], skipped=["why"], actions=actions, state={"count": (state or {}).get("count", 0) + 1}
        )

    def deliver(self, message: Message, state: Json, service: Service) -> str:
        wait = service.send("GET", "/busy").header("Retry-After")
        if wait:
            raise Retry("busy", int(wait) * 1000)
        return f"{message.kind} {message.data['to']} {'again' if message.maybe_sent else 'first'} {state['count']}"
