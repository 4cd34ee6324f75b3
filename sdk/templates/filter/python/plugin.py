from reeve_sdk import Trigger, export
from reeve_sdk.filter import Accept, Drop, Filter, Pass, Verdict


@export
class Quiet(Filter):
    words: tuple[str, ...] = ("lunch", "coffee")

    def check(self, trigger: Trigger) -> Verdict:
        event = trigger.event
        if not event.author.human:
            return Drop(f"{event.author.name} is a bot")
        if trigger.role == "owner":
            return Accept("an owner wrote it")
        for word in self.words:
            if word in event.text:
                return Drop(f"it is about {word}")
        return Pass("it may be work")
