//! Long-term memory: notes, search, the archive, and forgetting. `docs/memory.md` is its manual.
//!
//! All of it is in the store, and follows the logs there, so that an ingest pays nothing for it.

pub mod allocator;
pub(crate) mod archive;
pub(crate) mod archiving;
pub(crate) mod erasure;
mod expiry;
pub(crate) mod index;
pub(crate) mod links;
pub(crate) mod notes;
mod pointers;
pub(crate) mod posts;
mod remains;
pub(crate) mod search;
pub mod simulation;
pub(crate) mod view;

use crate::host::{Host, now};
use anyhow::Result;
use reeve_core::memory::DAY;
use reeve_protocol::Millis;
use reeve_store::{Db, Range, Txn};
use serde::de::DeserializeOwned;
use std::{sync::Arc, time::Duration};

const PART: &str = "the memory's upkeep";
const LEASE: &str = "memory";
const INDEX_EVERY: Duration = Duration::from_secs(60);
const TIDY_EVERY: Millis = 3600 * 1000;
/// Few enough for one commit.
const PAGE: usize = 256;

#[derive(Default)]
pub(crate) struct Memory {
    /// Upkeep and erasure both rewrite the archive and the index, so they take turns.
    rewriting: tokio::sync::Mutex<()>,
}

pub(crate) async fn keep_up(host: Arc<Host>) {
    let mut tidied = 0;
    loop {
        let is_due = now() >= tidied + TIDY_EVERY;
        if is_due {
            tidied = now();
        }
        let is_ours = host.cluster.prefers(LEASE);
        match if is_ours { upkeep(&host, is_due).await } else { Ok(()) } {
            // A record came into use. The next pass takes over from here.
            Err(error) if matches!(error.downcast_ref(), Some(reeve_store::Error::Conflict)) => {}
            Err(error) => host.problems.set(PART, format!("{error:#}")),
            Ok(()) if is_due => host.problems.clear(PART),
            Ok(()) => {}
        }
        tokio::time::sleep(INDEX_EVERY).await;
    }
}

/// Each commit leaves the store whole, so a pass may stop anywhere.
async fn upkeep(host: &Host, tidy: bool) -> Result<()> {
    rewrite(host, async {
        // First, since archiving removes the entries of the logs that the index follows.
        index::catch_up(host).await?;
        if tidy {
            archiving::run(host).await?;
            expiry::run(host).await?;
            remains::scrub_if_due(host).await?;
            allocator::release_freed_pages();
        }
        Ok(())
    })
    .await
}

/// Waits until neither this host nor another is rewriting.
async fn rewrite<T>(host: &Host, work: impl Future<Output = Result<T>>) -> Result<T> {
    let _alone = host.memory.rewriting.lock().await;
    host.cluster.alone(LEASE, Box::pin(work)).await
}

async fn begin(host: &Host) -> Txn<'_> {
    // The embedded store never makes a reader wait, and a long pass must not starve other work.
    tokio::task::yield_now().await;
    host.begin()
}

/// Takes a damaged record for a missing one, so that it holds up neither upkeep nor a search.
fn intact<T>(read: Result<Option<T>, impl Into<anyhow::Error>>) -> Result<Option<T>> {
    match read.map_err(Into::into) {
        Err(error) if matches!(error.downcast_ref(), Some(reeve_store::Error::Damaged { .. })) => {
            tracing::warn!("memory passes over a record: {error}");
            Ok(None)
        }
        read => read,
    }
}

pub(crate) fn days_ago(days: u32) -> Millis {
    now().saturating_sub(u64::from(days) * DAY)
}

/// The entries of a log from before a time.
fn before(log: &str, time: Millis) -> Range {
    Range { until: crate::keys::nth(log, time * 1000), ..Range::below(log, PAGE) }
}

fn last_part(key: &str) -> &str {
    key.rsplit('/').next().unwrap_or(key)
}

/// The number that ends a log's key. It is close to the time in microseconds.
pub(crate) fn order_of(key: &str) -> u64 {
    last_part(key).parse().unwrap_or_default()
}

/// Walks a range a page at a time, so that memory use does not depend on its size.
struct Walk(Range);

impl Walk {
    fn below(folder: &str) -> Self {
        Self(Range::below(folder, PAGE))
    }

    async fn bytes(&mut self, db: &Db) -> Result<Option<Vec<(String, Vec<u8>)>>> {
        tokio::task::yield_now().await;
        let page = db.scan_bytes(self.0.clone()).await?;
        let Some((last, _)) = page.last() else { return Ok(None) };
        self.0 = self.0.clone().past(last);
        Ok(Some(page))
    }

    /// It passes over damaged records.
    async fn next<T: DeserializeOwned>(&mut self, db: &Db) -> Result<Option<Vec<(String, T)>>> {
        let Some(page) = self.bytes(db).await? else { return Ok(None) };
        let mut records = Vec::new();
        for (key, bytes) in page {
            records.extend(intact(reeve_store::decode(&key, &bytes).map(Some))?.map(|record| (key, record)));
        }
        Ok(Some(records))
    }
}
