"""Runs a released `reeve` with a scripted model, and packs all that it stores, with two tasks still open.

    unshare --uts sh -c 'hostname laptop; python3 make.py RELEASED-REEVE version-1.tar.gz'

A fixture is made once, with its release, and never again.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import threading
import time
import urllib.request
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

Call = tuple[str, dict[str, Any]]

TOP = Path("/tmp/reeve-fixture")
MODEL = 'api = "openai"\nurl = "http://127.0.0.1:7351/v1"\nname = "scripted"\nkey.env = "MODEL_KEY"\n'
# The fixture ages, so nothing in it may expire.
CONFIG = f"""data_dir = "data"
listen = "127.0.0.1:7350"
device.policy = "policy.toml"
memory = {{ recent_days = 36500, archive_days = 36500, summary_days = 36500 }}
people.owner.role = "owner"
people.member.role = "member"

[models.router]
{MODEL}
[models.worker]
{MODEL}"""
POLICY = """version = 1
budgets.approval_seconds = 3000000000
workspaces.app = { path = "repo", caches = ["target"] }

[[rules]]
effect = "allow"
roles = ["member"]
actions = ["read", "write", "run", "publish"]
"""


def commit(file: str) -> Call:
    return "run", {"command": f"mkdir -p $(dirname {file}); echo work > {file}; git add .; git commit -qm {file}"}


# By the request's first word.
SCRIPTS: dict[str, list[Call]] = {
    "Finish": [
        commit("finished.txt"),
        ("publish", {}),
        ("remember", {"text": "Releases go out on Tuesdays."}),
        ("report", {"state": "done", "summary": "It is published."}),
    ],
    "Ask": [
        commit("committed.txt"),
        ("run", {"command": "echo unsaved > uncommitted.txt"}),
        ("report", {"state": "question", "summary": "Shall I go on?"}),
    ],
    "Change": [commit(".github/workflows/ci.yml"), ("publish", {})],
}


def answer(request: dict[str, Any]) -> list[Call]:
    messages = request["messages"]
    if any(tool["function"]["name"] == "delegate" for tool in request["tools"]):
        cards = re.findall(r"^(trg_\w+): (\w+)", messages[-1]["content"], re.MULTILINE)
        return [
            ("delegate", {"trigger": card, "title": word}) if word in SCRIPTS else ("relay", {"trigger": card})
            for card, word in cards
        ]
    word = re.findall(r"^trg_\w+: (\w+)", messages[1]["content"], re.MULTILINE)[-1]
    done = sum(message["role"] == "tool" for message in messages)
    return SCRIPTS[word][done : done + 1]


class Model(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        calls = answer(json.loads(self.rfile.read(int(self.headers["content-length"]))))
        wire = [
            {
                "index": index,
                "id": f"call_{os.urandom(6).hex()}",
                "function": {"name": name, "arguments": json.dumps(given)},
            }
            for index, (name, given) in enumerate(calls)
        ]
        delta = {"tool_calls": wire} if calls else {"content": "Waiting."}
        chunk = {"choices": [{"index": 0, "delta": delta, "finish_reason": "tool_calls" if calls else "stop"}]}
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        self.wfile.write(f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n".encode())


def api(path: str, body: dict[str, str] | None = None) -> Any:
    token = (TOP / "data/api.token").read_text().strip()
    headers = {"authorization": f"Bearer {token}", "content-type": "application/json"}
    data = json.dumps(body).encode() if body else None
    request = urllib.request.Request(f"http://127.0.0.1:7350/api/v1/{path}", data, headers)
    return json.load(urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request))


def until(holds: Callable[[], object]) -> None:
    deadline = time.monotonic() + 600
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.5)


def main(reeve: str, archive: str) -> None:
    env = {
        "PATH": "/usr/bin:/bin",
        "HOME": f"{TOP}/home",
        "REEVE_CONFIG": f"{TOP}/reeve.toml",
        "MODEL_KEY": "dummy-key",
    }

    def shell(line: str) -> None:
        subprocess.run(["sh", "-ec", line, reeve], cwd=TOP, env=env, check=True)

    TOP.mkdir()
    (TOP / "reeve.toml").write_text(CONFIG)
    (TOP / "policy.toml").write_text(POLICY)
    shell("git init -q --template= -b main repo; cd repo; echo start > README; git add .")
    shell("git -C repo -c user.name=Owner -c user.email=owner@example.invalid commit -qm Start")
    threading.Thread(target=ThreadingHTTPServer(("127.0.0.1", 7351), Model).serve_forever, daemon=True).start()
    host = subprocess.Popen([reeve, "up"], cwd=TOP, env=env)
    try:
        until((TOP / "data/address").exists)
        for word in SCRIPTS:
            api("chat", {"conversation": word.lower(), "text": f"{word} something"})
        until(lambda: api("approvals")["items"] and len(api("messages")["items"]) >= len(SCRIPTS))
        time.sleep(5)
        shell('"$0" token create script --person member --days 3650 > member.token; "$0" store export backup.gz')
        lists = {what: api(what)["items"] for what in ("triggers", "tasks", "messages", "approvals")}
        (TOP / "lists.json").write_text(json.dumps(lists))
    finally:
        host.terminate()
        host.wait()
    shutil.rmtree(TOP / "home", ignore_errors=True)
    subprocess.run(["tar", "--create", "--gzip", "--numeric-owner", "--file", archive, "-C", TOP, "."], check=True)
    shutil.rmtree(TOP)


main(*sys.argv[1:])
