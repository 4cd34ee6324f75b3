from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from componentize_py_types import Err
from wit_world import exports
from wit_world.exports import calling
from wit_world.imports import capabilities

from .._types import Headers
from ..tool import Chunk, Entry, Exit, Hit, Hits, Listing, Response, Tool, ToolError
from .shared import Slot, dump, logged

R = TypeVar("R")
slot: Slot[Tool] = Slot(Tool)


class Setup(exports.Setup):
    def configure(self, settings: str) -> None:
        slot.configure(settings)


class Calling(exports.Calling):
    @logged
    def describe(self) -> list[calling.Spec]:
        specs = slot.plugin.describe()
        return [calling.Spec(spec.name, spec.description, dump(spec.parameters), [*spec.needs]) for spec in specs]

    @logged
    def call(self, name: str, arguments: str, device: capabilities.Device) -> str:
        try:
            return slot.plugin.call(name, arguments, HostDevice(device))
        except ToolError as error:
            raise Err(str(error)) from None


@dataclass(frozen=True)
class HostDevice:
    handle: capabilities.Device

    def read(self, path: str, offset: int, limit: int) -> Chunk:
        chunk = ask(lambda: self.handle.read(path, offset, limit))
        return Chunk(chunk.bytes, chunk.size)

    def entries(self, path: str, depth: int) -> Listing:
        listing = ask(lambda: self.handle.entries(path, depth))
        return Listing([Entry(entry.path, entry.kind, entry.size) for entry in listing.entries], listing.more)

    def search(self, pattern: str, path: str) -> Hits:
        hits = ask(lambda: self.handle.search(pattern, path))
        return Hits([Hit(hit.path, hit.line, hit.text) for hit in hits.found], hits.more)

    def write(self, path: str, data: bytes) -> None:
        ask(lambda: self.handle.write(path, data))

    def run(self, command: str, timeout_seconds: int | None = None) -> Exit:
        ended = ask(lambda: self.handle.run(command, timeout_seconds))
        return Exit(ended.code, ended.timed_out, ended.output)

    def http(
        self, method: str, url: str, *, headers: Headers = (), body: bytes = b"", credential: str | None = None
    ) -> Response:
        response = ask(lambda: self.handle.http(capabilities.Request(method, url, [*headers], body, credential)))
        return Response(response.status, response.headers, response.body, response.cut)

    def publish(self) -> str:
        return ask(self.handle.publish)


def ask(request: Callable[[], R]) -> R:
    try:
        return request()
    except Err as error:
        raise ToolError(error.value) from None
