use reeve_sdk::worker::{Call, Notes, Outcome, ToolSpec, Worker};
use serde_json::json;

#[derive(serde::Deserialize)]
struct Planner {
    prompt: Option<String>,
}

/// The standard loop needs only `instructions`. The other methods are hooks.
impl Worker for Planner {
    fn instructions(&self) -> String {
        let usual = "Plan the task, do it with your tools, and report what you found.";
        self.prompt.as_deref().unwrap_or(usual).into()
    }

    fn tools(&self) -> Vec<ToolSpec> {
        let parameters = json!({ "type": "object", "properties": { "steps": { "type": "string" } } });
        vec![ToolSpec { name: "plan".into(), description: "Say what you will do.".into(), parameters }]
    }

    fn before_call(&self, call: &Call, notes: &mut Notes) -> Option<Outcome> {
        if call.name == "plan" {
            notes.insert("planned".into(), true.into());
            return Some(Outcome { text: "Go ahead.".into(), failed: false });
        }
        let is_early = call.name != "report" && !notes.contains_key("planned");
        is_early.then(|| Outcome { text: "Call `plan` first.".into(), failed: true })
    }

    fn after_call(&self, _call: &Call, outcome: &mut Outcome, _notes: &mut Notes) {
        if outcome.failed {
            outcome.text += "\nDoes your plan still hold?";
        }
    }
}

reeve_sdk::export_worker!(Planner);
