//! Where several hosts share a store, a device turns away one that the others have given up for dead.

use serde::{Deserialize, Serialize};
use std::collections::VecDeque;

const MOST_REMEMBERED: usize = 1024;

/// Which of those hosts makes a call.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Caller {
    pub epoch: u64,
    /// The latest that were evicted.
    pub fenced: Vec<u64>,
}

/// It guards against a host that was paused, and not against one that lies.
#[derive(Debug, Default)]
pub struct Fence(VecDeque<u64>);

impl Fence {
    pub fn admits(&mut self, caller: &Caller) -> bool {
        for epoch in caller.fenced.iter().take(MOST_REMEMBERED) {
            if !self.0.contains(epoch) {
                self.0.push_front(*epoch);
            }
        }
        self.0.truncate(MOST_REMEMBERED);
        !self.0.contains(&caller.epoch)
    }
}
