//! A job's coding, as calls that only take time and print.

use fastrand::Rng;
use std::{ops::RangeInclusive, time::Duration};

/// What a scripted model takes for a call.
pub const THINKING: Duration = Duration::from_millis(2500);
pub const LONGEST_OUTPUT: usize = 8000;
const CALLS: RangeInclusive<usize> = 10..=30;

/// A round of coding, each call with its seconds and its bytes: search, read, edit, then build and test.
const ROUND: [(RangeInclusive<u64>, RangeInclusive<usize>); 4] =
    [(1..=6, 300..=2000), (1..=6, 2000..=LONGEST_OUTPUT), (1..=6, 200..=1000), (60..=180, 1000..=6000)];

pub struct Work {
    pub calls: Vec<Call>,
}

pub struct Call {
    pub time: Duration,
    pub bytes: usize,
}

impl Work {
    pub fn new(rng: &mut Rng) -> Self {
        let count = rng.usize(CALLS);
        // From the end, since the last call is always a test.
        let calls = ROUND.iter().rev().cycle().take(count).map(|(seconds, bytes)| Call {
            time: Duration::from_secs(rng.u64(seconds.clone())),
            bytes: rng.usize(bytes.clone()),
        });
        let mut calls: Vec<_> = calls.collect();
        calls.reverse();
        Self { calls }
    }

    /// With nothing else in the way: the calls, a model call before each, and one for the report.
    pub fn alone(&self) -> Duration {
        self.calls.iter().map(|call| THINKING + call.time).sum::<Duration>() + THINKING
    }
}
