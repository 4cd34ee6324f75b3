//! The SDK's standard loop, with a prompt for review. Its manifest, not this prompt, keeps it to reading.

use reeve_sdk::worker::Worker;
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Reviewer {
    /// What this team looks for.
    focus: Option<String>,
}

impl Worker for Reviewer {
    fn instructions(&self) -> String {
        let focus = self.focus.as_ref().map(|focus| format!("\n## What this team looks for\n\n{focus}\n"));
        include_str!("../prompt.md").to_owned() + &focus.unwrap_or_default()
    }
}

reeve_sdk::export_worker!(Reviewer);
