//! Events for completed check runs, check suites and workflow runs.

use crate::payload::{Check, Repository, or_empty, paragraphs};
use crate::thread;
use reeve_sdk::{Author, Event};
use serde_json::json;
use std::collections::BTreeSet;

const SUMMARY_CHARS: usize = 4000;

/// One for each pull request, or else one for the commit.
pub fn events(kind: &str, check: &Check, repository: &Repository) -> Vec<Event> {
    // The list also holds pull requests from this branch into other repositories, numbered there.
    let pulls = check.pull_requests.iter().flatten().flatten();
    let here = pulls.filter(|pull| pull.base.as_ref().is_none_or(|base| base.repo.id == repository.id));
    let mut numbers: BTreeSet<Option<u64>> = here.map(|pull| Some(pull.number)).collect();
    if numbers.is_empty() {
        numbers.insert(None);
    }
    let app = check.app.as_ref().and_then(|app| app.name.as_deref()).unwrap_or("GitHub Actions");
    let name = check.name.as_deref().filter(|name| !name.is_empty()).unwrap_or(app);
    let conclusion = check.conclusion.as_deref().unwrap_or("unknown");
    let time = check.completed_at.as_deref().unwrap_or(or_empty(&check.updated_at));
    let (title, summary) =
        check.output.as_ref().map_or(("", ""), |output| (or_empty(&output.title), or_empty(&output.summary)));
    let text = paragraphs(&[
        &format!(
            "The {} \"{name}\" on commit {} ended: {conclusion}",
            kind.replace('_', " "),
            check.head_sha
        ),
        or_empty(&check.html_url),
        title,
        &summary.chars().take(SUMMARY_CHARS).collect::<String>(),
    ]);
    let failed = matches!(conclusion, "failure" | "timed_out" | "startup_failure");
    let data = json!({ "name": name, "conclusion": conclusion, "failed": failed, "sha": check.head_sha });
    let event = |number: Option<u64>| {
        let thread = match number {
            Some(number) => thread(repository.id, number),
            None => format!("{}@{}", repository.id, check.head_sha),
        };
        Event {
            key: format!("{thread}/{kind}/{}/{time}/{conclusion}", check.id),
            kind: "ci".into(),
            thread,
            group: repository.full_name.to_string(),
            audience: repository.audience(),
            // The sender is whoever pushed. A check's output must carry neither their rights nor, when
            // Reeve pushed, count as its own.
            author: Author { id: "ci".into(), name: app.into(), human: false, own: false },
            text: text.clone(),
            time: time.into(),
            addressed: false,
            reply_to: json!(repository.address(number)).to_string(),
            data: data.to_string(),
        }
    };
    numbers.into_iter().map(event).collect()
}
