//! Changes to a filter's settings while the host runs: replayed first, then applied or left for a person.

use crate::{
    controls::Outcome,
    filters::{Override, Slot, Stakes},
    host::{Host, now, random_hex},
    plugins::{
        Plugins,
        shadow::{Comparison, recent_triggers},
    },
};
use anyhow::Result;
use reeve_core::{control::Actor, derive_id, watchdog::is_narrowing};
use reeve_protocol::{Audience, Millis, Role};
use reeve_store::Txn;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub const LOG: &str = "log/change";
const LARGEST_SETTINGS: usize = 64 << 10;

/// One version of a filter's settings.
#[derive(Clone, Serialize, Deserialize)]
pub struct Change {
    pub id: String,
    pub filter: String,
    pub from: Value,
    pub to: Value,
    pub widens: bool,
    /// What it would have done to recent triggers. It holds their ids, and none of their words.
    pub preview: String,
    pub proposed_by: String,
    pub at: Millis,
    pub applied_by: Option<String>,
}

pub fn key(id: &str) -> String {
    format!("change/{id}")
}

fn slot<'h>(plugins: &'h Plugins, name: &str) -> Result<&'h Slot, String> {
    let names: Vec<_> = plugins.filters.iter().map(|slot| slot.name.as_str()).collect();
    let slot = plugins.filters.iter().find(|slot| slot.name == name).map(AsRef::as_ref);
    slot.ok_or(format!("There is no such filter. There are: {}.", names.join(", ")))
}

/// Checks and replays new settings. Nothing is stored.
pub async fn draft(host: &Host, filter: &str, to: Value, by: &Actor) -> Result<Result<Change, String>> {
    let plugins = host.plugins();
    let slot = told!(slot(&plugins, filter));
    let from = slot.settings(host).await?;
    if from == to {
        return Ok(Err("Those are its settings already.".into()));
    } else if to.to_string().len() > LARGEST_SETTINGS {
        return Ok(Err(format!("Settings are at most {LARGEST_SETTINGS} bytes.")));
    }
    let new =
        told!(slot.load(&to).await.map_err(|error| format!("The filter refuses those settings: {error}.")));
    let old = slot.changed(&host.db).await?;

    let mut comparison = Comparison::default();
    let mut triggers = recent_triggers(&host.db).await?;
    // One pattern after another would spell a private conversation out.
    triggers.retain(|trigger| !matches!(trigger.event.audience.unshared(), Audience::Private(_)));
    for trigger in triggers {
        let before = slot.check(old.as_ref(), &trigger, Stakes::Rehearsal).await;
        let after = slot.check(Some(&new), &trigger, Stakes::Rehearsal).await;
        comparison.note(&trigger, Some(&before), Some(&after));
    }
    Ok(Ok(Change {
        id: derive_id("rul", &[&random_hex()?]),
        filter: filter.into(),
        // Only the settings of the built-in `rules` have a meaning that the host knows.
        widens: slot.plugin.manifest.name != "rules"
            || slot.plugin.package.is_some()
            || !is_narrowing(&from, &to),
        preview: comparison.to_string(),
        proposed_by: by.name.clone(),
        at: now(),
        applied_by: None,
        from,
        to,
    }))
}

/// Stores a change, and applies it if `at_once` and `by` may. Says what happened, for a person.
pub async fn submit(
    host: &Host,
    txn: &mut Txn<'_>,
    change: &Change,
    by: &Actor,
    at_once: bool,
) -> Result<String> {
    let Change { id, filter, to, preview, widens, .. } = change;
    txn.put(&key(id), change);
    txn.append(LOG, id);
    let is_applied = at_once && apply(host, txn, id, by).await?.is_ok();
    let state = match (is_applied, widens) {
        (true, _) => format!("It is in force. `rollback {id}` undoes it."),
        (false, true) => format!("It may let more through, so it waits for an owner's `apply {id}`."),
        (false, false) => format!("It waits for a member's `apply {id}`."),
    };
    Ok(format!("{id} sets the filter {filter} to:\n\n    {to}\n\n{preview} {state}"))
}

pub async fn apply(host: &Host, txn: &mut Txn<'_>, id: &str, by: &Actor) -> Result<Outcome> {
    let mut change: Change = told!(txn.get(&key(id)).await?.ok_or("There is no such change.".to_owned()));
    let plugins = host.plugins();
    let slot = told!(slot(&plugins, &change.filter));
    let least = if change.widens { Role::Owner } else { Role::Member };
    if by.role < least {
        return Ok(Err(format!(
            "Only {} may apply {id}.",
            if change.widens { "an owner" } else { "a member" }
        )));
    } else if change.applied_by.is_some() {
        return Ok(Err(format!("{id} has been applied already.")));
    } else if slot.in_force(txn.get(&slot.key()).await?) != change.from {
        return Ok(Err(format!("The filter has changed since {id} was replayed. Ask for the change again.")));
    }
    change.applied_by = Some(by.name.clone());
    crate::access::journal::record(txn, &by.name, "Apply a change to a filter", id);
    txn.put(&key(id), &change);
    txn.put(&slot.key(), &Override { configured: slot.configured.clone(), settings: change.to });
    Ok(Ok(format!("Applied {id}. `rollback {id}` undoes it.")))
}

/// Going back to what was before a change is itself a change, under the same rules.
pub async fn roll_back(host: &Host, txn: &mut Txn<'_>, id: &str, by: &Actor) -> Result<Outcome> {
    let undone = host.db.get::<Change>(&key(id)).await?.filter(|change| change.applied_by.is_some());
    let undone = told!(undone.ok_or("No such change has been applied.".to_owned()));
    let change = told!(draft(host, &undone.filter, undone.from, by).await?);
    Ok(Ok(submit(host, txn, &change, by, true).await?))
}
