//! The filter of the benchmarks. `tests/bench/extism` has the same one for Extism.

use reeve_sdk::{
    Trigger,
    filter::{Filter, Verdict},
};
use serde::Deserialize;

#[derive(Deserialize)]
struct Lunch {}

impl Filter for Lunch {
    fn check(&self, trigger: &Trigger) -> Verdict {
        match trigger.event.text.contains("lunch") {
            true => Verdict::Drop("lunch".into()),
            false => Verdict::Pass("work".into()),
        }
    }
}

reeve_sdk::export_filter!(Lunch);
