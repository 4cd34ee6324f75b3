from dataclasses import dataclass

from reeve_sdk import export
from reeve_sdk.tool import Device, Spec, Tool, ToolError, read_arguments

MOST_BYTES = 1 << 20


@dataclass
class Arguments:
    path: str


@export
class Words(Tool):
    def describe(self) -> list[Spec]:
        parameters = {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]}
        description = "Counts the words in a file."
        return [Spec(name="count_words", description=description, parameters=parameters, needs=["read"])]

    def call(self, name: str, arguments: str, device: Device) -> str:
        path = read_arguments(Arguments, arguments).path
        file = device.read(path, 0, MOST_BYTES)
        if file.size > len(file.data):
            raise ToolError(f"{path} is too large.")
        return f"Words in {path}: {len(file.data.decode(errors='replace').split())}"
