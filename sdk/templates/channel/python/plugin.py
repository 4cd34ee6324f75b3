import json
from dataclasses import dataclass

from reeve_sdk import Author, Event, Json, Problem, export, parse
from reeve_sdk.channel import Channel, Input, Malformed, Message, Output, Refused, Retry, Service


@dataclass
class Post:
    id: str
    room: str
    user: str
    text: str


@export
class Rooms(Channel):
    own_user: str = "reeve"

    def receive(self, input: Input, state: Json, service: Service) -> Output:
        if input.kind not in ("webhook", "inspect"):
            return Output()
        try:
            post = parse(Post, input.body)
        except Problem as problem:
            raise Malformed(f"not a post: {problem}") from problem
        own = post.user == self.own_user
        event = Event(
            key=post.id,
            thread=post.room,
            group=post.room,
            audience="team",
            author=Author(id=post.user, name=post.user, human=not own, own=own),
            text=post.text,
            addressed=f"@{self.own_user}" in post.text,
            reply_to=post.room,
        )
        return Output(events=[event])

    def deliver(self, message: Message, state: Json, service: Service) -> str:
        # With the key, the service posts a repeated attempt only once.
        headers = [("content-type", "application/json"), ("idempotency-key", message.id)]
        body = json.dumps({"room": message.reply_to, "text": message.text}).encode()
        response = service.send("POST", "/messages", headers=headers, body=body, credential="token")
        if response.status == 429 or response.status >= 500:
            raise Retry(f"the service answered {response.status}")
        if response.status >= 300:
            raise Refused(f"the service answered {response.status}")
        return response.body.decode(errors="replace")
