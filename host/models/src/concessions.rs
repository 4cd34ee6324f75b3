//! What a request gives up because a provider has refused it otherwise. The refusal decides, and not the
//! model's name, which a gateway hides and the next model changes.

use crate::{Error, Settings};

pub(crate) const EFFORT: &str = "reasoning_effort";

#[derive(Clone, Copy, Default)]
pub(crate) struct Concessions {
    /// In chat completions, OpenAI's models since GPT-5.6 call tools only if told not to reason.
    pub no_reasoning: bool,
    /// Claude can bind its reasoning to all that came before, which a compaction or a new prompt changes.
    pub no_earlier_reasoning: bool,
}

impl Concessions {
    /// Whether this failure calls for one that has not been made yet.
    pub fn make(&mut self, error: &Error, settings: &Settings) -> bool {
        // Some gateways pass a refusal on as a rate limit.
        let (Error::Rejected(reason) | Error::Account(reason) | Error::Unavailable { reason, .. }) = error
        else {
            return false;
        };
        let says = |words: &[&str]| words.iter().all(|word| reason.contains(word));
        let concession = if says(&["tools", EFFORT, "'none'"]) && !settings.extra.contains_key(EFFORT) {
            &mut self.no_reasoning
        } else if says(&["signature", "thinking"]) {
            &mut self.no_earlier_reasoning
        } else {
            return false;
        };
        !std::mem::replace(concession, true)
    }
}
