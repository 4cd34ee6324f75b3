//! A backup does not know who or what was removed after it was taken. So after an import, people, tokens and
//! devices wait until an owner has reviewed them.

use super::{journal, passes};
use crate::{
    devices::Record,
    host::Host,
    ingest, keys,
    outbox::{self, Post},
    records,
};
use anyhow::Result;
use reeve_core::{
    admission::{Arrival, Mode, Route, admit},
    control::Verb,
    event::Verdict,
    story::{Fate, Story},
    thread::{Received, Thread},
};
use reeve_protocol::Millis;
use reeve_store::{Range, Txn};
use serde::{Deserialize, Serialize};
use std::{collections::BTreeSet, sync::Arc, time::Duration};

const PART: &str = "the restored backup";
const LOOK_EVERY: Duration = Duration::from_secs(2);
pub const WAITS: &str = "Reeve was restored from a backup, and this waits until an owner has reviewed that.";

/// What the backup held. All people but the first owner wait too, since nobody can remove that one.
#[derive(Serialize, Deserialize)]
pub struct Restored {
    pub last_activity: Option<Millis>,
    pub tokens: BTreeSet<String>,
    /// By link key.
    devices: BTreeSet<String>,
}

impl Restored {
    /// A host's own daemon is let in by the host that starts it. A revoked device is refused as always.
    pub fn holds(&self, device: &Record) -> bool {
        !device.local && !device.revoked && self.devices.contains(&device.link.to_string())
    }
}

pub async fn pending(host: &Host) -> Result<Option<Restored>> {
    Ok(host.db.get(keys::RESTORED).await?)
}

/// Opens the review if the store was just imported. It must run before the host serves anybody.
pub async fn begin(host: &Host) -> Result<()> {
    transact!(host, |txn| {
        if txn.get_bytes(keys::IMPORTED).await?.is_none() {
            return Ok(());
        }
        let db = &host.db;
        // These are quick to make again, and a used one would work a second time.
        for (key, _) in db.scan_bytes(Range::below(&keys::folder(keys::invitation), usize::MAX)).await? {
            txn.delete(&key);
        }
        let (tokens, sign_ins): (Vec<_>, Vec<_>) =
            passes::all(host).await?.into_iter().partition(|pass| pass.kind == passes::Kind::Token);
        sign_ins.iter().for_each(|pass| txn.delete(&keys::pass(&pass.id)));
        let mut last_activity = None;
        for log in [keys::TRIGGER_LOG, keys::ADMIN_LOG] {
            let last = db.scan_bytes(Range::below(log, 1).reversed()).await?.pop();
            last_activity = last_activity.max(last.map(|(key, _)| crate::memory::order_of(&key) / 1000));
        }
        let devices = host.devices.all().iter().map(|known| known.record.link.to_string()).collect();
        let tokens = tokens.into_iter().map(|token| token.id).collect();
        txn.put(keys::RESTORED, &Restored { last_activity, tokens, devices });
        txn.delete(keys::IMPORTED);
        journal::record(txn, "the host", "Restore a backup", "people, tokens and devices wait for a review");
    });
    Ok(())
}

pub async fn holds_person(host: &Host, person: &str) -> Result<bool> {
    Ok(person != host.config.people.operator().name && pending(host).await?.is_some())
}

pub async fn holds_device(host: &Host, record_key: &str) -> Result<bool> {
    let Some(restored) = pending(host).await? else { return Ok(false) };
    Ok(host.db.get(record_key).await?.is_some_and(|record| restored.holds(&record)))
}

/// Keeps a message for later if its author waits for the review. An order that only halts work goes through.
pub async fn hold(host: &Host, txn: &mut Txn<'_>, received: &Received, route: &Route) -> Result<bool> {
    let is_harmless = match route {
        Route::Nowhere(_) => true,
        Route::Control(order) => matches!(order.verb, Verb::Stop | Verb::Pause),
        _ => false,
    };
    let is_held = |person: &String| *person != host.config.people.operator().name;
    if is_harmless
        || !received.trigger.person.as_ref().is_some_and(is_held)
        || txn.get_bytes(keys::RESTORED).await?.is_none()
    {
        return Ok(false);
    }
    txn.append(keys::HELD, &received.id());
    records::add_fate(txn, received.id(), Fate::Held).await?;
    if received.trigger.event.addressed {
        outbox::post(host, txn, received, Post::notice(WAITS)).await?;
    }
    Ok(true)
}

/// False if no review was open.
pub async fn confirm(host: &Host) -> Result<bool> {
    transact!(host, |txn| {
        if txn.get_bytes(keys::RESTORED).await?.is_none() {
            return Ok(false);
        }
        txn.delete(keys::RESTORED);
    });
    show_or_resume(host).await?;
    Ok(true)
}

/// Keeps the warning in the status until the review ends, on whichever host that happens.
pub async fn watch(host: Arc<Host>) {
    loop {
        match show_or_resume(&host).await {
            Ok(true) => return std::future::pending().await,
            Ok(false) => {}
            Err(error) => tracing::warn!("cannot look for a review of {PART}: {error:#}"),
        }
        tokio::time::sleep(LOOK_EVERY).await;
    }
}

/// True once nothing waits any longer.
async fn show_or_resume(host: &Host) -> Result<bool> {
    if pending(host).await?.is_some() {
        host.problems.set(PART, "people, tokens and devices wait for an owner: run `reeve store review`");
        return Ok(false);
    }
    host.problems.clear(PART);
    for (key, id) in host.db.scan::<String>(Range::below(keys::HELD, usize::MAX)).await? {
        super::roster::refresh(host).await?;
        transact!(host, |txn| {
            if txn.get_bytes(&key).await?.is_some() {
                txn.delete(&key);
                resume(host, txn, &id).await?;
            }
        });
    }
    Ok(true)
}

async fn resume(host: &Host, txn: &mut Txn<'_>, id: &str) -> Result<()> {
    // It may have been erased or archived meanwhile.
    let Some(received) = txn.get::<Received>(&keys::trigger(id)).await? else { return Ok(()) };
    let received = crate::places::refresh(host, received).await?;
    let route = if host.config.people.role(&received.requester()) < Some(received.trigger.role) {
        let reason = "its author lost their role while it waited".into();
        Route::Nowhere(Fate::Dropped { by: "the host".into(), reason })
    } else {
        let mut thread: Thread = txn.require(&keys::thread(&received.thread)).await?;
        let subscribers = records::tasks(&host.db, &thread.subscribers).await?;
        let story: Story = txn.require(&keys::story(id)).await?;
        let accept = Verdict::Accept(String::new());
        let was_accepted = story.steps.iter().any(|step| matches!(step.fate, Fate::Accepted { .. }));
        let verdict = was_accepted.then_some(("", &accept));
        let mode = host.channel(&received.trigger.source).map_or(Mode::Off, |channel| channel.mode);
        admit(&Arrival { received: &received, verdict, subscribers: &subscribers, mode }, &mut thread)
    };
    ingest::send_on(host, txn, &received, route).await
}
