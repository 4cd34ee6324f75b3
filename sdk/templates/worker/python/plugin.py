from reeve_sdk import export
from reeve_sdk.worker import Call, Notes, Outcome, ToolSpec, Worker


@export
class Planner(Worker):
    """The standard loop needs only `instructions`. The other methods are hooks."""

    prompt: str = "Plan the task, do it with your tools, and report what you found."

    def instructions(self) -> str:
        return self.prompt

    def tools(self) -> list[ToolSpec]:
        parameters = {"type": "object", "properties": {"steps": {"type": "string"}}}
        return [ToolSpec(name="plan", description="Say what you will do.", parameters=parameters)]

    def before_call(self, call: Call, notes: Notes) -> Outcome | None:
        if call.name == "plan":
            notes["planned"] = True
            return Outcome("Go ahead.")
        if call.name != "report" and "planned" not in notes:
            return Outcome("Call `plan` first.", failed=True)
        return None

    def after_call(self, call: Call, outcome: Outcome, notes: Notes) -> None:
        if outcome.failed:
            outcome.text += "\nDoes your plan still hold?"
