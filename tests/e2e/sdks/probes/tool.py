"""Asks the device for all that it can do."""

from reeve_sdk import export
from reeve_sdk.tool import Device, Right, Spec, Tool


@export
class Probe(Tool):
    def describe(self) -> list[Spec]:
        needs: list[Right] = ["read", "write", "run", "http", "publish"]
        return [Spec(name="all", description="Does all.", parameters={"type": "object"}, needs=needs)]

    def call(self, name: str, arguments: str, device: Device) -> str:
        if "throw" in arguments:
            raise RuntimeError("asked to")
        chunk = device.read("a", 1, 2)
        entry = device.entries("b", 3).entries[0]
        hit = device.search("c", "d").found[0]
        device.write("e", chunk.data)
        ended, slow = device.run("f"), device.run("g", 4)
        response = device.http("PUT", "https://h.example", headers=[("i", "j")], body=b"k", credential="l")
        seen = [chunk.size, entry.path, entry.kind, entry.size, hit.path, hit.line, hit.text, ended.code]
        seen += [ended.output, "late" if slow.timed_out and slow.code is None else "in time"]
        seen += [response.status, response.headers[0][1], response.body.decode(), device.publish()]
        return " ".join(map(str, seen))
