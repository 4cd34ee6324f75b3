//! Fetches what was written while nobody listened, one page at a time, so that live events are still
//! acknowledged in time. The host drops what it has seen already.

use super::{NoEvent, record};
use reeve_sdk::Event;
use reeve_sdk::channel::{Delay, Failure, Output};
use serde::{Deserialize, Serialize};
use std::collections::VecDeque;

const MINUTE: u64 = 60_000;
pub const DAY: u64 = 24 * 60 * MINUTE;
const LONGEST_GAP: u64 = 3 * DAY;
/// A socket is dead for a while before anybody knows.
const OVERLAP: u64 = 10 * MINUTE;
/// How often it is noted that the channel still listens.
const HEARTBEAT: u64 = 5 * MINUTE;
const ATTEMPTS: u32 = 8;

/// Times are in milliseconds since 1970.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Gap<Page> {
    /// What was written before the channel first listened is never fetched.
    first_heard: Option<u64>,
    last_heard: u64,
    since: u64,
    pages: VecDeque<Page>,
    failures: u32,
    not_before: u64,
}

impl<Page> Default for Gap<Page> {
    fn default() -> Self {
        Self {
            first_heard: None,
            last_heard: 0,
            since: 0,
            pages: VecDeque::new(),
            failures: 0,
            not_before: 0,
        }
    }
}

impl<Page> Gap<Page> {
    /// The channel listens again from now on.
    pub fn open(&mut self, now: u64, first_pages: impl IntoIterator<Item = Page>) {
        if let Some(first_heard) = self.first_heard {
            let unfinished = !self.pages.is_empty();
            let since = if unfinished { self.since } else { self.last_heard.saturating_sub(OVERLAP) };
            self.since = since.max(first_heard).max(now.saturating_sub(LONGEST_GAP));
            self.pages = first_pages.into_iter().collect();
        }
        self.first_heard.get_or_insert(now);
        self.last_heard = now;
    }

    /// Fetches a page, if one is due. `fetch` gets the gap's start, and returns the pages that it leads to.
    pub fn advance(
        &mut self,
        now: u64,
        output: &mut Output,
        fetch: impl FnOnce(&Page, u64, &mut Output) -> Result<Vec<Page>, Failure>,
    ) {
        self.last_heard = now;
        let Some(page) = self.pages.front().filter(|_| now >= self.not_before) else { return };
        let next = match fetch(page, self.since, output) {
            Ok(next) => next,
            Err(Failure::Retry(Delay { after_ms: Some(wait), .. })) => {
                self.not_before = now.saturating_add(wait);
                return;
            }
            Err(Failure::Retry(_)) if self.failures + 1 < ATTEMPTS => {
                self.not_before = now + (1000 << self.failures);
                self.failures += 1;
                return;
            }
            Err(
                Failure::Retry(Delay { reason, .. }) | Failure::Refused(reason) | Failure::Malformed(reason),
            ) => {
                output.skipped.push(format!("messages may have been missed: {reason}"));
                Vec::new()
            }
        };
        self.pages.pop_front();
        self.pages.extend(next);
        self.failures = 0;
    }

    /// How long until [`Self::advance`] is due.
    pub fn wait(&self, now: u64) -> u64 {
        if self.pages.is_empty() { HEARTBEAT } else { self.not_before.saturating_sub(now).min(HEARTBEAT) }
    }
}

/// Gaps overlap, so what is of no use would be recorded again and again.
pub fn keep(outcome: Result<Event, NoEvent>, output: &mut Output) -> Result<(), Failure> {
    match outcome {
        Err(NoEvent::Unused(_)) => Ok(()),
        Ok(event) if event.author.own => Ok(()),
        outcome => record(outcome, output),
    }
}
