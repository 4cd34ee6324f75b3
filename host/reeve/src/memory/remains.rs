//! What an erasure must reach beyond the tiers: budgets, quarantined bytes, and the store's own files.

use super::{Walk, begin, intact};
use crate::{budgets, host::Host, watchdog::quarantine};
use anyhow::Result;
use reeve_core::budget::{Account, Scope};

/// Set from an erasure's start until the files are clean, so that a crash only puts that off.
const SCRUB_DUE: &str = "scrub-due";

/// The keys of a person's accounts, and of their entries in the log.
pub async fn accounts(host: &Host, is_them: impl Fn(&str) -> bool) -> Result<Vec<String>> {
    let (mut walk, mut keys) = (Walk::below(budgets::LOG), Vec::new());
    while let Some(page) = walk.next::<String>(&host.db).await? {
        for (entry, key) in page {
            let scope = intact(host.db.get::<Account>(&key).await)?.map(|account| account.scope);
            if matches!(scope, Some(Scope::Person { person, .. }) if is_them(&person)) {
                keys.extend([key, entry]);
            }
        }
    }
    Ok(keys)
}

/// Likewise, of the quarantined records that pass a test of their key and their bytes.
pub async fn quarantined(host: &Host, is_due: impl Fn(&str) -> bool) -> Result<Vec<String>> {
    let (mut walk, mut keys) = (Walk::below(quarantine::LOG), Vec::new());
    while let Some(page) = walk.next::<String>(&host.db).await? {
        for (entry, key) in page {
            let bytes = host.db.get_bytes(&key).await?.unwrap_or_default();
            if is_due(&key) || is_due(&String::from_utf8_lossy(&bytes)) {
                keys.extend([key, entry]);
            }
        }
    }
    Ok(keys)
}

/// An erasure's first commit.
pub async fn delete(host: &Host, keys: &[String]) -> Result<()> {
    let mut txn = begin(host).await;
    txn.put(SCRUB_DUE, &true);
    keys.iter().for_each(|key| txn.delete(key));
    Ok(txn.commit().await?)
}

pub async fn scrub_if_due(host: &Host) -> Result<()> {
    if host.db.get_bytes(SCRUB_DUE).await?.is_some() {
        host.db.scrub().await?;
        transact!(host, |txn| txn.delete(SCRUB_DUE));
    }
    Ok(())
}
