//! One filter on one trigger, in Reeve's runtime and in Extism's.

use crate::measure::*;
use reeve_core::event::{Trigger, Verdict};
use reeve_runtime::Runtime;
use serde_json::{Value, json};
use std::{path::Path, process::Command, time::Duration};

const FILTER: &[u8] = include_bytes!("../../host/runtime/tests/fixtures/test-lunch.wasm");
const ROUNDS: usize = 9;

fn trigger() -> Value {
    json!({
        "id": "trg_k5kqzx3v7m2a4d6e", "source": "slack", "role": "member", "person": "lead",
        "event": {
            "key": "C024BE91L/1766570400.000200", "kind": "message", "thread": "C024BE91L/1766570400.000200",
            "group": "engineering", "audience": "team",
            "author": { "id": "U012AB3CD", "name": "lead", "human": true, "own": false },
            "text": "The release is out and the dashboards look fine. Anybody for lunch at half past twelve?",
            "time": "2026-12-24T10:00:00Z", "addressed": false,
            "reply_to": { "channel": "C024BE91L", "thread": "1766570400.000200" },
            "data": { "title": "#engineering" },
        },
    })
}

/// Its time leaves out encoding the trigger, which Reeve's includes.
fn extism(mode: &str, calls: u32) -> Duration {
    let mut host = Command::new(peer("extism/host"));
    host.arg(peer("extism/lunch.wasm")).args([&trigger().to_string(), mode, &calls.to_string()]);
    let seconds = crate::rig::printed(host.output().unwrap()).unwrap();
    Duration::from_secs_f64(seconds.trim().parse().unwrap())
}

#[tokio::test]
#[ignore = "a benchmark"]
async fn slowly_a_filter_call() {
    let runtime = Runtime::new(Path::new(env!("CARGO_TARGET_TMPDIR"))).unwrap();
    let filter = runtime.load_filter("lunch", FILTER, Value::Null).await.unwrap();
    let (trigger, dropped): (Trigger, _) =
        (serde_json::from_value(trigger()).unwrap(), Verdict::Drop("lunch".into()));
    for (mode, calls) in [("warm", 50_000), ("fresh", 2000)] {
        let (mut ours, mut theirs) = (Vec::new(), Vec::new());
        for _ in 0..ROUNDS {
            let round = async {
                for _ in 0..calls {
                    if mode == "fresh" {
                        filter.drop_instances();
                    }
                    assert_eq!(filter.check(&trigger).await.unwrap(), dropped);
                }
            };
            ours.push(timed(round).await / calls);
            theirs.push(extism(mode, calls) / calls);
        }
        let (ours, theirs) = (median(&ours), median(&theirs));
        let (work, beside) = (format!("A filter call, {mode}"), format!("Extism {}", shown(theirs)));
        row(&work, shown(ours), beside, theirs.div_duration_f64(ours), Target::AtLeast(3.0));
    }
}
