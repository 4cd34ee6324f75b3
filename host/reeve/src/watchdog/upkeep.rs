//! The Watchdog's slower duties: silent channels, the weekly digest, and its own old records.

use super::{
    incidents::{self, Incident},
    millis, quarantine,
};
use crate::{
    budgets::{self, digest},
    channels::Channel,
    host::Host,
    keys,
};
use anyhow::Result;
use reeve_core::budget::{Account, Scope};
use reeve_protocol::Millis;
use reeve_store::Range;
use serde_json::Value;
use std::{
    collections::HashMap,
    sync::{Arc, atomic::Ordering},
};
use tokio::task::JoinHandle;

const DIGEST_DUE: &str = "digest-due";
const KEPT_FOR: Millis = 90 * 24 * 3600 * 1000;
const SWEEP_EVERY: Millis = 60_000;
const SWEPT_AT_ONCE: usize = 1000;

#[derive(Default)]
pub struct Seen {
    /// By channel.
    probes: HashMap<String, JoinHandle<Result<()>>>,
    next_sweep: Millis,
}

impl Seen {
    pub async fn check(&mut self, host: &Arc<Host>, now: Millis) -> Result<()> {
        for (name, channel) in &host.plugins().channels {
            if self.probes.get(name).is_some_and(|probe| !probe.is_finished()) {
                continue;
            } else if let Some(probe) = self.probes.remove(name) {
                probe.await??;
            }
            if now >= channel.heard_at.load(Ordering::Relaxed) + millis(host.config.watchdog.silent_seconds) {
                self.probes.insert(name.clone(), tokio::spawn(probe(host.clone(), channel.clone())));
            }
        }
        if now >= self.next_sweep {
            self.next_sweep = now + SWEEP_EVERY;
            send_digest(host, now).await?;
            sweep(host, now).await?;
        }
        Ok(())
    }
}

/// A channel that is only quiet starts again at once, and nothing is recorded.
async fn probe(host: Arc<Host>, channel: Arc<Channel>) -> Result<()> {
    if !channel.probe().await {
        let part = channel.part();
        let evidence = host.problems.get(&part).unwrap_or_default();
        incidents::record_and_tell(
            &host,
            Incident::new(&part, "dead channel", &evidence, "restarting it until it answers"),
        )
        .await?;
        channel.recovery().await;
        incidents::record(
            &host,
            Incident::new(&part, "recovered", "it reaches its service again", "restarted"),
        )
        .await?;
    }
    Ok(())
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

async fn sweep(host: &Host, now: Millis) -> Result<()> {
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
                    crate::records::log(&mut txn, log, &listed);
                }
                _ => txn.delete(listed),
            }
        }
    }
    Ok(txn.commit_changes().await?)
}
