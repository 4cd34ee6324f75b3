//! The Watchdog and budgets. Run with `--nocapture`, the fault tests print the table of `docs/watchdog.md`.

mod budgets;
mod consulting;
mod infrastructure;
pub mod state;
mod tasks;

use crate::{rig::*, scripts::*};
use reeve_standins::model::{Reply, Request};
use serde_json::{Value, json};

/// The Watchdog's times, from minutes down to seconds.
const QUICK: &str = "[watchdog]\nstalled_seconds = 4\nhung_seconds = 4\nsilent_seconds = 4\n";

fn is_judge(request: &Request) -> bool {
    request.has_tool("verdict")
}

fn verdict(stuck: bool) -> Reply {
    Reply::call("verdict", json!({ "stuck": stuck, "reason": "A scripted finding." }))
}

/// [`with_worker`], with this as the Watchdog's judge.
fn with_judge(
    judge: impl Fn(&Request) -> Reply,
    worker: impl Fn(&Request) -> Reply,
) -> impl Fn(Request) -> Reply {
    with_worker(move |request| if is_judge(request) { judge(request) } else { worker(request) })
}

impl World {
    /// Waits for an incident, and prints its row of the table.
    async fn incident(&self, fault: &str, since: jiff::Timestamp, symptom: &str, remedy: &str) -> Value {
        let is_it = |incident: &Value| {
            incident["symptom"] == symptom && incident["remedy"].as_str().unwrap().contains(remedy)
        };
        let incident = self.find("incidents", is_it).await;
        let at: jiff::Timestamp = incident["at"].as_str().unwrap().parse().unwrap();
        let evidence = incident["evidence"].as_str().unwrap();
        let call = evidence
            .strip_prefix("at ")
            .and_then(|rest| rest.split_once(':'))
            .map(|(call, _)| format!(", {call}"));
        let seconds = at.duration_since(since).as_secs_f64();
        println!(
            "| {fault} | {seconds:.1} s{} | {} |",
            call.unwrap_or_default(),
            incident["remedy"].as_str().unwrap()
        );
        incident
    }

    async fn remedies_for(&self, subject: &str) -> Vec<String> {
        let all = self.list("incidents").await.into_iter().filter(|incident| incident["subject"] == subject);
        all.map(|incident| incident["remedy"].as_str().unwrap().into()).collect()
    }

    async fn texts(&self) -> Vec<String> {
        self.list("messages").await.iter().map(|message| message["text"].as_str().unwrap().into()).collect()
    }
}

fn now() -> jiff::Timestamp {
    jiff::Timestamp::now()
}
