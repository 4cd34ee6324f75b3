//! For the runtime's tests: a worker that uses every hook. It reports nothing until a command has succeeded.

use reeve_sdk::worker::{Call, Notes, Outcome, ToolSpec, Worker};
use serde::Deserialize;
use serde_json::json;

#[derive(Deserialize)]
struct Careful {}

impl Worker for Careful {
    fn instructions(&self) -> String {
        "Be careful.".into()
    }

    fn tools(&self) -> Vec<ToolSpec> {
        vec![ToolSpec {
            name: "ping".into(),
            description: "Answers.".into(),
            parameters: json!({ "type": "object" }),
        }]
    }

    fn before_call(&self, call: &Call, notes: &mut Notes) -> Option<Outcome> {
        match call.name.as_str() {
            "ping" => Some(Outcome { text: "pong".into(), failed: false }),
            "report" if !notes.contains_key("ran") => {
                Some(Outcome { text: "Run first.".into(), failed: true })
            }
            _ => None,
        }
    }

    fn after_call(&self, call: &Call, outcome: &mut Outcome, notes: &mut Notes) {
        if call.name == "run" && !outcome.failed {
            notes.insert("ran".into(), true.into());
            outcome.text += " (noted)";
        }
    }
}

reeve_sdk::export_worker!(Careful);
