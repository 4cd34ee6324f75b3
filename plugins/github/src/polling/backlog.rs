//! What a listing named and is still to be read. It is worked off over as many turns as it takes.

use crate::{api::Api, refusals::reason};
use reeve_sdk::{Event, channel::Failure};
use serde::{Deserialize, Serialize};
use std::{collections::VecDeque, fmt::Display};

const MOST_ATTEMPTS: u8 = 5;
/// Of events. Twice this is under what the host takes from one call.
pub const MOST_BYTES: usize = 4 << 20;

/// Each item has the number of attempts that have failed.
#[derive(Serialize, Deserialize)]
pub struct Backlog<T> {
    unread: VecDeque<(T, u8)>,
    /// They wait for the next round.
    failed: Vec<(T, u8)>,
}

impl<T> Default for Backlog<T> {
    fn default() -> Self {
        Self { unread: VecDeque::new(), failed: Vec::new() }
    }
}

impl<T: Display + PartialEq> Backlog<T> {
    pub fn is_empty(&self) -> bool {
        self.unread.is_empty()
    }

    /// Begins a round.
    pub fn refill(&mut self, listed: impl Iterator<Item = T>) {
        let failed = std::mem::take(&mut self.failed);
        self.unread =
            listed.filter(|item| failed.iter().all(|(old, _)| old != item)).map(|item| (item, 0)).collect();
        failed.into_iter().rev().for_each(|item| self.unread.push_front(item));
    }

    /// An item that keeps failing is given up, and meanwhile blocks no other.
    pub fn work(&mut self, api: &Api, mut read: impl FnMut(&T) -> Result<Vec<Event>, Failure>) -> Vec<Event> {
        let (mut events, mut bytes) = (Vec::new(), 0);
        while bytes < MOST_BYTES
            && !api.has_done_enough()
            && let Some((item, failures)) = self.unread.pop_front()
        {
            match read(&item) {
                Ok(found) => {
                    bytes += found.iter().map(size).sum::<usize>();
                    events.extend(found);
                }
                Err(failure) if failures + 1 >= MOST_ATTEMPTS || matches!(failure, Failure::Malformed(_)) => {
                    api.skip(format!("{item} is given up: {}", reason(&failure)));
                }
                Err(_) => self.failed.push((item, failures + 1)),
            }
        }
        events
    }
}

pub fn size(event: &Event) -> usize {
    event.text.len() + event.data.len() + event.reply_to.len() + event.key.len()
}
