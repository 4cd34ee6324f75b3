//! The Watchdog's slower duties: the weekly digest, and its own old records.

use super::{incidents, quarantine};
use crate::{
    budgets::{self, digest},
    host::Host,
    keys,
};
use anyhow::Result;
use jiff::ToSpan;
use reeve_core::{
    budget::{Account, Scope},
    memory::DAY,
};
use reeve_protocol::Millis;
use reeve_store::Range;
use serde_json::Value;

const DIGEST_DUE: &str = "digest-due";
/// After the day's start.
const DIGEST_TIME: Millis = 9 * 3600 * 1000;
const KEPT_FOR: Millis = 90 * DAY;
const SWEEP_EVERY: Millis = 60_000;
const SWEPT_AT_ONCE: usize = 1000;

#[derive(Default)]
pub struct Seen {
    next_sweep: Millis,
}

impl Seen {
    pub async fn check(&mut self, host: &Host, now: Millis) -> Result<()> {
        if now >= self.next_sweep {
            self.next_sweep = now + SWEEP_EVERY;
            send_digest(host, now).await?;
            sweep(host, now).await?;
        }
        Ok(())
    }
}

async fn send_digest(host: &Host, now: Millis) -> Result<()> {
    let due: Option<Millis> = host.db.get(DIGEST_DUE).await?;
    if due.is_some_and(|due| due > now) {
        return Ok(());
    }
    let budgets = &host.config.budgets;
    // From the day that was due, so that a digest which is late leaves no gap before it.
    let day = budgets.date(due.map_or(now, |due| due.max(now.saturating_sub(7 * DAY))));
    let text = if due.is_some() { digest::write(host, day.yesterday()?).await? } else { None };
    let next = budgets.start_of(day.checked_add(7.days())?)? + DIGEST_TIME;
    transact!(host, |txn| {
        txn.put(DIGEST_DUE, &next);
        if let Some(text) = &text {
            incidents::tell_maintainers(host, txn, text).await?;
        }
    });
    Ok(())
}

pub async fn sweep(host: &Host, now: Millis) -> Result<()> {
    let mut txn = host.begin();
    for log in [incidents::LOG, quarantine::LOG, budgets::LOG] {
        let old = Range {
            until: keys::nth(log, now.saturating_sub(KEPT_FOR) * 1000),
            ..Range::below(log, SWEPT_AT_ONCE)
        };
        for (key, entry) in host.db.scan::<Value>(old).await? {
            txn.delete(&key);
            let Some(listed) = entry.as_str() else { continue };
            let account: Option<Account> =
                if log == budgets::LOG { host.db.get(listed).await? } else { None };
            match account.map(|account| account.scope) {
                // A task that is open, or can be reopened, must not get a fresh budget by growing old.
                Some(Scope::Task { task }) if host.db.get_bytes(&keys::task(&task)).await?.is_some() => {
                    txn.append(log, &listed);
                }
                _ => txn.delete(listed),
            }
        }
    }
    Ok(txn.commit_changes().await?)
}
