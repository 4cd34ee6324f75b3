//! Messages to threads: written in the commit that decides them, then delivered once and in order.

use crate::{
    host::{Host, now},
    keys, records,
    scheduler::{Next, backoff},
    tasks,
};
use anyhow::Result;
use reeve_core::{
    derive_id,
    etiquette::Style,
    outgoing::{Delivery, Outgoing},
    story::Fate,
    text::{gist, harmless, pieces},
    thread::Received,
};
use reeve_protocol::{Millis, Taint};
use reeve_runtime::ChannelError;
use reeve_store::{Range, Txn};
use std::{sync::Arc, time::Duration};

const GIVE_UP_AFTER_ATTEMPTS: u32 = 200;
const LONGEST_PAUSE: Duration = Duration::from_secs(600);
/// Whoever wrote this recently is awake, quiet hours or not.
const STILL_AWAKE: Millis = 30 * 60 * 1000;
const LATEST_POSTS: usize = 20;

pub struct Post<'a> {
    pub text: &'a str,
    /// The task that it speaks for.
    pub task: Option<&'a str>,
    pub taint: Taint,
}

impl<'a> Post<'a> {
    /// In the host's own words.
    pub fn notice(text: &'a str) -> Self {
        Self { text, task: None, taint: Taint::default() }
    }
}

/// Answers in the thread of `to`, in as many messages as its channel needs.
pub async fn post(host: &Host, txn: &mut Txn<'_>, to: &Received, post: Post<'_>) -> Result<()> {
    let channel = host.channel(&to.trigger.source);
    let is_chat = channel.as_ref().is_some_and(|channel| channel.style() == Style::Chat);
    let morning = match host.config.quiet_hours.as_ref().and_then(|hours| hours.end(txn.now)) {
        Some(end) if is_chat && !is_anybody_awake(host, to, txn.now).await? => Some(end),
        _ => None,
    };
    // What waits for the morning has a queue of its own, so that it holds up no direct answer.
    let queue = keys::outbox(&morning.map_or(to.thread.clone(), |_| format!("{}.quiet", to.thread)));
    let longest = channel.and_then(|channel| channel.manifest.longest_message).map_or(usize::MAX, Into::into);
    let text = harmless(post.text.trim());
    for part in pieces(&text, longest) {
        let story_so_far =
            txn.get::<reeve_core::story::Story>(&keys::story(to.id())).await?.unwrap_or_default();
        let id = derive_id("out", &[to.id(), &story_so_far.steps.len().to_string()]);
        let message = Outgoing {
            id: id.clone(),
            channel: to.trigger.source.clone(),
            thread: to.thread.clone(),
            audience: to.trigger.event.audience.clone(),
            trigger: to.id().into(),
            task: post.task.map(Into::into),
            reply_to: to.trigger.event.reply_to.clone(),
            text: part.into(),
            taint: post.taint.clone(),
            at: txn.now,
            attempts: 0,
            delivery: Delivery::Pending {
                not_before: morning.unwrap_or(0),
                reason: morning.map(|_| "quiet hours".into()),
            },
        };
        txn.put(&keys::message(&id), &message);
        txn.push(&queue, &id);
        records::log(txn, keys::MESSAGE_LOG, &id);
        records::log(txn, &keys::posts(&to.thread), &id);
        records::add_fate(txn, to.id(), Fate::Replied { message: id }).await?;
    }
    if let Some(task) = post.task {
        let deed = format!("posted: {}", gist(&text, 1000));
        tasks::announce(host, txn, task, &to.thread, &deed, post.taint.least_trusted).await?;
    }
    Ok(())
}

/// A task answers under the message that first asked, so the thread's later ones count too.
async fn is_anybody_awake(host: &Host, to: &Received, now: Millis) -> Result<bool> {
    let latest = Range::below(&keys::posts(&to.thread), LATEST_POSTS).reversed();
    let latest: Vec<Received> = records::indexed(&host.db, latest, keys::trigger).await?;
    Ok(latest.iter().chain([to]).any(|post| post.trigger.event.author.human && now <= post.at + STILL_AWAKE))
}

pub async fn serve(host: &Arc<Host>, queue: &str) -> Result<Next> {
    let Some(entry) = host.db.peek::<String>(queue, 1).await?.pop() else { return Ok(Next::Idle) };
    let key = keys::message(&entry.value);
    let mut txn = host.begin();
    let lease = txn.claim(queue).await?;
    let mut message: Outgoing = txn.require(&key).await?;
    if let Delivery::Pending { not_before, .. } = message.delivery
        && not_before > txn.now
    {
        return Ok(Next::At(not_before));
    }
    message.attempts += 1;
    txn.put(&key, &message);
    txn.commit().await?;

    message.delivery = match send(host, &message).await? {
        Ok(receipt) => Delivery::Sent { receipt },
        Err(ChannelError::Refused(reason) | ChannelError::Malformed(reason)) => Delivery::Parked { reason },
        Err(error) if message.attempts >= GIVE_UP_AFTER_ATTEMPTS => {
            Delivery::Parked { reason: error.to_string() }
        }
        Err(error) => {
            let asked = if let ChannelError::Retry { after_ms, .. } = error { after_ms } else { None };
            let pause = asked.unwrap_or(backoff(message.attempts - 1, LONGEST_PAUSE).as_secs() * 1000);
            Delivery::Pending { not_before: now().saturating_add(pause), reason: Some(error.to_string()) }
        }
    };
    transact!(host, |txn| {
        txn.put(&key, &message);
        txn.release(&lease).await?;
        if let Delivery::Parked { reason } = &message.delivery {
            tracing::warn!("{} is parked: {reason}", message.id);
            records::log(txn, keys::PARKED, &message.id);
        }
        if !matches!(message.delivery, Delivery::Pending { .. }) {
            txn.consume(&entry).await?;
        }
    });
    Ok(Next::Again)
}

async fn send(host: &Arc<Host>, message: &Outgoing) -> Result<Result<String, ChannelError>> {
    let Some(channel) = host.channel(&message.channel) else {
        return Ok(Err(ChannelError::Refused(format!(
            "the channel {} is no longer configured",
            message.channel
        ))));
    };
    let outgoing = reeve_runtime::Outgoing {
        id: message.id.clone(),
        kind: "reply".into(),
        reply_to: message.reply_to.clone(),
        text: message.text.clone(),
        maybe_sent: message.attempts > 1,
        data: serde_json::json!({}),
    };
    channel.deliver(host, outgoing).await
}
