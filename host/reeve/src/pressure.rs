//! Bounds on what may wait. Past one, an event is refused before it is acknowledged, so that its sender,
//! or the next poll, brings it again.

use crate::{
    host::{Host, lock, now},
    keys,
};
use anyhow::{Result, ensure};
use reeve_core::{admission::Route, thread::Received};
use reeve_protocol::Millis;
use serde::Deserialize;
use std::{collections::HashMap, sync::Mutex};

/// Of one channel's deliveries, on one host.
pub const MOST_IN_FLIGHT: usize = 256;
/// Of one channel's cards in a lane, of a task's mail, and of a thread's unsent messages.
const MOST_WAITING: usize = 2000;
const MOST_QUEUED_TASKS: usize = 1000;
/// A queue is counted again after this many entries. So each host can overshoot by these and those in flight.
const COUNT_EVERY: usize = 100;
const FULL_FOR: Millis = 1000;
const MOST_REMEMBERED: usize = 10_000;

#[derive(Debug, thiserror::Error)]
#[error("Reeve is behind: {0}. Try again later.")]
pub struct Overloaded(pub String);

/// A queue, and the source whose entries count.
type Key = (String, Option<String>);

#[derive(Default)]
pub struct Allowances(Mutex<HashMap<Key, Allowance>>);

enum Allowance {
    Left(usize),
    FullSince(Millis),
}

/// Commands such as `stop` always pass.
pub async fn admit(host: &Host, received: &Received, route: &Route) -> Result<()> {
    let source = &received.trigger.source;
    match route {
        Route::Router(_) => {
            let queued = lock(&host.slots).in_line(&received.requester());
            ensure!(
                queued < MOST_QUEUED_TASKS,
                Overloaded(format!("{queued} of this person's tasks are queued"))
            );
            let lane = keys::lane_inbox(&received.lane().id());
            take(host, lane, Some(source), &format!("messages from {source} wait for the Router")).await?;
            take(host, keys::outbox(&received.thread), None, "answers in this thread are unsent").await
        }
        Route::Tasks(tasks) => {
            for task in tasks {
                take(host, keys::task_inbox(task), None, "messages wait for this thread's task").await?;
            }
            Ok(())
        }
        Route::Control(_) | Route::Nowhere(_) => Ok(()),
    }
}

async fn take(host: &Host, queue: String, source: Option<&String>, what: &str) -> Result<()> {
    let key = (queue, source.cloned());
    let is_admitted = match host.allowances.draw(&key) {
        Some(is_admitted) => is_admitted,
        None => host
            .allowances
            .renew(key.clone(), MOST_WAITING.saturating_sub(count(host, &key.0, source).await?)),
    };
    ensure!(is_admitted, Overloaded(format!("{MOST_WAITING} {what}")));
    Ok(())
}

impl Allowances {
    /// None if the queue must be counted.
    fn draw(&self, key: &Key) -> Option<bool> {
        match lock(&self.0).get_mut(key)? {
            Allowance::Left(left) => left.checked_sub(1).map(|rest| *left = rest).map(|()| true),
            Allowance::FullSince(time) => (now().abs_diff(*time) < FULL_FOR).then_some(false),
        }
    }

    fn renew(&self, key: Key, room: usize) -> bool {
        let mut all = lock(&self.0);
        if all.len() >= MOST_REMEMBERED {
            all.clear();
        }
        let rest = room.min(COUNT_EVERY).checked_sub(1);
        all.insert(key, rest.map_or(Allowance::FullSince(now()), Allowance::Left));
        rest.is_some()
    }
}

async fn count(host: &Host, queue: &str, source: Option<&String>) -> Result<usize> {
    #[derive(Deserialize)]
    struct Sourced {
        source: String,
    }
    // A damaged entry is its consumer's to set aside.
    let is_theirs = |bytes: &[u8]| {
        source
            .is_none_or(|source| serde_json::from_slice(bytes).is_ok_and(|it: Sourced| it.source == *source))
    };
    Ok(host.db.peek_bytes(queue).await?.iter().filter(|bytes| is_theirs(bytes)).count())
}
