"""Gives `reeve inspect` each example payload: github_examples.py OCTOKIT-FOLDER REEVE

Naming the event must change nothing, and the trigger must be the one that is read from the payload here.
"""

import json
import subprocess
import sys
import tempfile
from datetime import datetime
from pathlib import Path
from typing import Any

Json = Any

# For each event that has text of its own: the object that holds it, and the field with its time.
WRITTEN = {
    "issues.opened": ("issue", "created_at"),
    "pull_request.opened": ("pull_request", "created_at"),
    "issue_comment.created": ("comment", "created_at"),
    "pull_request_review_comment.created": ("comment", "created_at"),
    "pull_request_review.submitted": ("review", "submitted_at"),
}
DONE = {f"{event}.{action}" for event in ("issues", "pull_request") for action in ("closed", "reopened")}
CHECKED = {"check_run.completed", "check_suite.completed", "workflow_run.completed"}


def is_right(name: str, payload: Json, triggers: list[Json]) -> bool:
    if name in CHECKED or (name == "status.None" and payload["state"] != "pending"):
        return bool(triggers) and not any(trigger["human"] for trigger in triggers)
    if name not in WRITTEN and name not in DONE and not (name.endswith(".edited") and triggers):
        return not triggers
    if len(triggers) != 1:
        return False
    (trigger,), author = triggers, payload["sender"]
    if name in WRITTEN:
        post, time = payload[WRITTEN[name][0]], WRITTEN[name][1]
        author = post["user"]
        is_on_time = datetime.fromisoformat(trigger["time"]) == datetime.fromisoformat(post[time])
        if not is_on_time or (post["body"] or "") not in trigger["text"]:
            return False
    number = (payload.get("issue") or payload["pull_request"])["number"]
    expected = [f"{payload['repository']['id']}#{number}", str(author["id"]), author["type"] == "User"]
    return [trigger["thread"], trigger["author"], trigger["human"]] == expected


def main() -> int:
    octokit, reeve = sys.argv[1:]
    events = json.loads(Path(octokit, "webhooks-examples/api.github.com/index.json").read_text())
    examples = [(event["name"], payload) for event in events for payload in event["examples"]]
    wrong, yielding = 0, 0
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "payload.json")
        for event, payload in examples:
            file.write_text(json.dumps(payload))
            runs = [
                subprocess.run([reeve, "inspect", "github", file, *named], capture_output=True, check=False)
                for named in ([], ["--event", event])
            ]
            triggers = [json.loads(line) for line in runs[0].stdout.splitlines()]
            name = f"{event}.{payload.get('action')}"
            yielding += bool(triggers)
            is_steady = runs[0].stdout == runs[1].stdout and not any(run.returncode for run in runs)
            if not (is_steady and is_right(name, payload, triggers)):
                wrong += 1
                print(f"FAULT {name}: {runs}")
    print(f"{len(examples)} examples: {yielding} give triggers, {wrong} are wrong")
    return int(wrong > 0 or not yielding)


if __name__ == "__main__":
    sys.exit(main())
