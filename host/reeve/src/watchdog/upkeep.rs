//! The Watchdog's slower duties: the weekly digest, and its own old records.

use super::{incidents, quarantine};
use crate::{
    budgets::{self, digest},
    host::Host,
    keys,
};
use anyhow::Result;
use reeve_core::budget::{Account, Scope};
use reeve_protocol::Millis;
use reeve_store::Range;
use serde_json::Value;

const DIGEST_DUE: &str = "digest-due";
const KEPT_FOR: Millis = 90 * 24 * 3600 * 1000;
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
    let text = if due.is_some() { digest::write(host, now).await? } else { None };
    transact!(host, |txn| {
        txn.put(DIGEST_DUE, &(now + digest::WEEK));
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
