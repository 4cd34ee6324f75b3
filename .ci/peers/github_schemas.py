"""Checks a transcript of the GitHub stand-in: github_schemas.py OCTOKIT-FOLDER TRANSCRIPT

A request must match its operation in full. An answer or a webhook may leave fields out, but each field
that it has must exist at GitHub, with that type. A GraphQL query must be valid.
"""

import json
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from jsonschema import Draft7Validator

Json = Any

VERIFY = """
import { verify } from "@octokit/webhooks-methods";
import { json } from "node:stream/consumers";
for (const { secret, signed, signature } of await json(process.stdin))
    if (!(await verify(secret, signed, signature))) process.exit(1);
"""

VALIDATE = """
import { validate } from "@octokit/graphql-schema";
import { json } from "node:stream/consumers";
for (const query of await json(process.stdin))
    for (const error of validate(query)) throw error;
"""


def converted(schema: Json, *, partial: bool) -> Json:
    """As plain JSON Schema that allows no unknown field."""
    if isinstance(schema, list):
        return [converted(part, partial=partial) for part in schema]
    if not isinstance(schema, dict):
        return schema
    result = {key: schema[key] for key in ("$ref", "type", "enum", "const") if key in schema}
    for key in ("items", "allOf", "anyOf", "oneOf"):
        if key in schema:
            result["anyOf" if key == "oneOf" else key] = converted(schema[key], partial=partial)
    if any("$ref" in part for part in result.get("allOf", [])):
        # The other parts add fields to that one, and do not list its own.
        for part in result["allOf"]:
            part.pop("additionalProperties", None)
    if schema.get("properties"):
        fields = schema["properties"].items()
        result["properties"] = {name: converted(field, partial=partial) for name, field in fields}
        # The parts of an `allOf` that only narrow another have this mark.
        result["additionalProperties"] = schema.get("tsAdditionalProperties") is False
    if not partial:
        result["required"] = schema.get("required", [])
    return {"anyOf": [result, {"type": "null"}]} if schema.get("nullable") else result


def faults(value: Json, schema: Json) -> Iterator[str]:
    for error in Draft7Validator(schema).iter_errors(value):
        while error.context:
            error = max(error.context, key=lambda cause: len(cause.absolute_path))
        place = ".".join(part for part in error.absolute_path if isinstance(part, str))
        yield f"{place}: {error.message[-200:]}"


class Api:
    def __init__(self, file: Path) -> None:
        self.document = json.loads(file.read_text())
        schemas = self.document["components"]["schemas"].items()
        self.components = {"schemas": {name: converted(schema, partial=True) for name, schema in schemas}}
        # Where two paths match, the one with fewer variables is meant.
        paths = sorted(self.document["paths"], key=lambda path: path.count("{"))
        self.paths = [(re.compile(re.sub(r"\{.*?\}", "[^/]+", path)), path) for path in paths]

    def resolved(self, part: Json) -> Json:
        if "$ref" not in part:
            return part
        *_, section, name = part["$ref"].split("/")
        return self.document["components"][section][name]

    def check(self, exchange: Json) -> tuple[str, list[str]]:
        method, asked = exchange["method"], exchange["path"]
        path = next((path for pattern, path in self.paths if pattern.fullmatch(asked)), asked)
        operation = self.document["paths"].get(path, {}).get(method.lower())
        return f"{method} {path}", list(self.faults(operation, exchange)) if operation else [
            "no such operation"
        ]

    def faults(self, operation: Json, exchange: Json) -> Iterator[str]:
        parameters = {it["name"]: it["schema"] for it in map(self.resolved, operation.get("parameters", []))}
        for name, value in exchange["query"].items():
            if name not in parameters or value not in parameters[name].get("enum", [value]):
                yield f"no parameter {name}={value}"
        if exchange["request"] is not None:
            schema = operation["requestBody"]["content"]["application/json"]["schema"]
            yield from faults(exchange["request"], converted(schema, partial=False))
        status = exchange["status"]
        answer = operation["responses"].get(str(status))
        # The document lists few of the errors that any route can give.
        if answer is None and status not in (401, 404):
            yield f"no status {status}"
        elif status < 300:
            schema = converted(self.resolved(answer)["content"]["application/json"]["schema"], partial=True)
            yield from faults(exchange["response"], {"allOf": [schema], "components": self.components})


def main() -> int:
    octokit, transcript = map(Path, sys.argv[1:])
    api = Api(octokit / "openapi/generated/api.github.com.json")
    hooks = json.loads((octokit / "webhooks-schemas/schema.json").read_text())["definitions"]
    definitions = {name: converted(schema, partial=True) for name, schema in hooks.items()}
    found: dict[str, set[str]] = {}
    signed = []
    queries = set()
    lines = set(transcript.read_text().splitlines())
    for entry in map(json.loads, lines):
        if "signature" in entry:
            signed.append(entry)
            continue
        if entry.get("path", "").endswith("/graphql"):
            queries.add(entry["request"]["query"])
            continue
        if "event" in entry:
            name = f"{entry['event']}${entry['payload'].get('action', 'event')}"
            wrong = list(faults(entry["payload"], {"allOf": [definitions[name]], "definitions": definitions}))
        else:
            name, wrong = api.check(entry)
        found.setdefault(name, set()).update(wrong)
    for script, items in ((VERIFY, signed), (VALIDATE, list(queries))):
        node = ["node", "--input-type=module", "--eval", script]
        subprocess.run(node, input=json.dumps(items), text=True, cwd=octokit, check=True)
    for name, messages in sorted(found.items()):
        print(name, *sorted(messages), sep="\n    FAULT ")
    print(f"{len(lines)} entries: {len(found)} operations and webhooks, {len(signed)} signatures")
    return int(any(found.values()) or not found or not signed or not queries)


if __name__ == "__main__":
    sys.exit(main())
