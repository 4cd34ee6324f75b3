//! Shows a task's progress in its thread: a reaction on the request, and one line that is edited in place.

use crate::{channels::Channel, host::Host, keys, outbox, scheduler::Next};
use anyhow::Result;
use reeve_core::{
    derive_id,
    task::{State, Task},
    text::{gist, harmless},
    thread::Received,
};
use reeve_runtime::{ChannelError, Outgoing};
use reeve_store::Txn;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::{sync::Arc, time::Duration};

const GIVE_UP_AFTER_ATTEMPTS: u32 = 8;
const CHANGES_AT_ONCE: usize = 256;

/// Kept while the task is open.
#[derive(Default, Serialize, Deserialize)]
struct Shown {
    has_reacted: bool,
    receipt: Option<String>,
    /// Since the last success.
    attempts: u32,
}

pub fn line(task: &Task) -> String {
    let may_quote = task.state == State::Working && task.lane().may_be_told(&task.taint);
    let latest =
        task.summary.as_ref().filter(|_| may_quote).map(|summary| format!(": {}", gist(summary, 200)));
    harmless(&format!("{} is {}{}", task.id, task.status(), latest.unwrap_or_default()))
}

/// Has the thread brought up to date, if the task's [`line`] is no longer `before`.
pub async fn note(host: &Host, txn: &mut Txn<'_>, task: &Task, before: &str) -> Result<()> {
    if line(task) != before && !task.is_silent() && request(host, task).await?.is_some() {
        txn.push(&keys::progress_queue(&task.id), &());
    }
    Ok(())
}

/// None unless somebody asked, on a channel that can show progress.
async fn request(host: &Host, task: &Task) -> Result<Option<(Received, Arc<Channel>)>> {
    let received: Option<Received> = host.db.get(&keys::trigger(&task.mandate.trigger)).await?;
    Ok(received.filter(|received| received.trigger.event.addressed).and_then(|received| {
        let channel = host.channel(&received.trigger.source)?;
        (channel.manifest.sends("status") || channel.manifest.sends("reaction"))
            .then_some((received, channel))
    }))
}

pub async fn serve(host: &Arc<Host>, queue: &str, id: &str) -> Result<Next> {
    let changes = host.db.peek::<()>(queue, CHANGES_AT_ONCE).await?;
    if changes.is_empty() {
        return Ok(Next::Idle);
    }
    let (key, task) = (keys::progress(id), host.task(id).await?);
    let mut txn = host.begin();
    let mut shown: Shown = txn.get(&key).await?.unwrap_or_default();
    shown.attempts += 1;
    txn.put(&key, &shown);
    txn.commit().await?;

    let failure = match &task {
        Some(task) => show(host, task, &mut shown).await?.err(),
        None => None,
    };
    let retry = match &failure {
        Some(ChannelError::Retry { after_ms, .. }) if shown.attempts < GIVE_UP_AFTER_ATTEMPTS => {
            Some(*after_ms)
        }
        // The answer itself is a message of its own, so nothing is lost.
        Some(why) => {
            tracing::warn!("the progress of {id} is not shown: {why}");
            None
        }
        None => None,
    };
    if retry.is_none() {
        shown.attempts = 0;
    }
    transact!(host, |txn| {
        txn.put(&key, &shown);
        if retry.is_none() {
            for change in &changes {
                txn.consume(change).await?;
            }
            if !task.as_ref().is_some_and(|task| task.state.is_open()) {
                txn.delete(&key);
            }
        }
    });
    Ok(retry.map_or(Next::Again, |wait| Next::Retry(wait.map(Duration::from_millis))))
}

async fn show(host: &Arc<Host>, task: &Task, shown: &mut Shown) -> Result<Result<(), ChannelError>> {
    let Some((received, channel)) = request(host, task).await? else { return Ok(Ok(())) };
    let maybe_sent = shown.attempts > 1;
    let message = |kind: &str, data: Value| Outgoing {
        // A task that is reopened gets a new line.
        id: derive_id("out", &[&task.id, kind, task.asker()]),
        kind: kind.into(),
        reply_to: received.trigger.event.reply_to.clone(),
        text: line(task),
        maybe_sent,
        data,
    };
    if channel.manifest.sends("reaction") && !shown.has_reacted {
        match channel.deliver(host, message("reaction", json!({}))).await? {
            Err(retry @ ChannelError::Retry { .. }) => return Ok(Err(retry)),
            _ => shown.has_reacted = true,
        }
    }
    let may_begin = task.state.is_open() && outbox::quiet_until(host, &received).await?.is_none();
    if channel.manifest.sends("status") && (may_begin || maybe_sent || shown.receipt.is_some()) {
        let status = message("status", json!({ "replaces": shown.receipt }));
        shown.receipt = Some(told!(channel.deliver(host, status).await?));
    }
    Ok(Ok(()))
}
