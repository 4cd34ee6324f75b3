//! How far the Watchdog has gone with one task.

use super::{Suspicion, Symptom};
use serde::{Deserialize, Serialize};

/// In model calls, as are the next three.
const REVIEW_EVERY: u32 = 50;
const REVIEW_UNCHANGED_EVERY: u32 = 25;
/// After a remedy, to see whether it took.
const REVIEW_AGAIN_AFTER: u32 = 12;
const FORGIVEN_AFTER: u32 = 60;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Remedy {
    Nudge,
    Reset,
    Pause,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Ladder {
    rung: u8,
    /// Messages before this one are no longer evidence. So each remedy needs a whole new run of it.
    pub since: u64,
    reviewed_at: u32,
    treated_at: u32,
    /// A model found the last review wanting.
    on_probation: bool,
}

impl Ladder {
    /// A reopened task is not judged by its earlier life.
    pub fn starting_at(messages: u64, calls: u32) -> Self {
        Self { since: messages, reviewed_at: calls, ..Self::default() }
    }

    /// Whether a task that shows no loop is due for a look. `changed_at` is the call of its last write.
    pub fn review(&self, calls: u32, changed_at: u32) -> Option<Suspicion> {
        let unreviewed = calls.saturating_sub(self.reviewed_at);
        let unchanged = calls.saturating_sub(changed_at);
        let (symptom, evidence) = if unreviewed.min(unchanged) >= REVIEW_UNCHANGED_EVERY {
            (Symptom::NoChange, format!("no file written in {unchanged} model calls"))
        } else if unreviewed >= if self.on_probation { REVIEW_AGAIN_AFTER } else { REVIEW_EVERY } {
            (Symptom::Long, format!("{calls} model calls so far"))
        } else {
            return None;
        };
        Some(Suspicion { symptom, is_certain: false, evidence })
    }

    /// `is_stuck` is a model's verdict, if one was asked and made sense. With none, a loop is treated, and
    /// mere length is not.
    pub fn decide(
        &mut self,
        suspicion: &Suspicion,
        is_stuck: Option<bool>,
        calls: u32,
        messages: u64,
    ) -> Option<Remedy> {
        let is_loop = matches!(suspicion.symptom, Symptom::Cycle | Symptom::SameError);
        let is_stuck = suspicion.is_certain || is_stuck.unwrap_or(is_loop);
        (self.reviewed_at, self.on_probation) = (calls, is_stuck && !is_loop);
        if is_loop || is_stuck {
            self.since = messages;
        }
        if !is_stuck {
            return None;
        }
        if calls.saturating_sub(self.treated_at) > FORGIVEN_AFTER {
            self.rung = 0;
        }
        let remedy = [Remedy::Nudge, Remedy::Reset, Remedy::Pause][usize::from(self.rung % 3)];
        (self.rung, self.treated_at) = ((self.rung + 1) % 3, calls);
        Some(remedy)
    }
}
