//! Messages to threads: written in the commit that decides them, then delivered once and in order.

use crate::{
    host::{Host, now},
    keys, records,
    scheduler::{Next, backoff},
    tasks,
    telemetry::{Kind, Work},
};
use anyhow::Result;
use reeve_core::{
    derive_id,
    etiquette::Style,
    event::Trigger,
    outgoing::{Delivery, Outgoing},
    story::Fate,
    text::{gist, harmless, pieces},
    thread::Received,
};
use reeve_protocol::{Audience, Millis, Taint};
use reeve_runtime::ChannelError;
use reeve_store::{Range, Txn};
use serde_json::{Map, Value};
use std::{collections::BTreeMap, sync::Arc, time::Duration};

/// A new channel reaches the hosts' files one after another.
const CONFIGURATIONS_AGREE_AFTER: Millis = 5 * 60_000;
/// A message is parked once it is past both.
const GIVE_UP_AFTER_ATTEMPTS: u32 = 200;
const GIVE_UP_AFTER: Millis = 24 * 3600 * 1000;
/// Of one message. Longer pauses are its channel's, so that they end for all messages at once.
const LONGEST_PAUSE: Duration = Duration::from_secs(4);
/// One failure, or a wait this short, is no trouble yet.
const PASSING_ATTEMPTS: u32 = 1;
const PASSING_WAIT: Millis = 10_000;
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
    answer(host, txn, to, post, Map::new()).await
}

/// Asks for a yes or a no, which a channel may offer as buttons.
pub async fn ask(host: &Host, txn: &mut Txn<'_>, to: &Received, text: &str, approval: &str) -> Result<()> {
    answer(host, txn, to, Post::notice(text), Map::from_iter([("approval".into(), approval.into())])).await
}

/// Posts outside any thread, given a channel, a place on it and who reads there. `id` is that of the first message.
pub async fn post_elsewhere(
    host: &Host,
    txn: &mut Txn<'_>,
    cause: &Received,
    post: Post<'_>,
    (channel, to, audience): (&str, &str, Audience),
    id: &str,
) -> Result<()> {
    let route = Route::elsewhere(channel, to, audience, Map::new());
    enqueue(host, txn, cause, &post, Route { first_id: Some(id), ..route }).await
}

struct Route<'a> {
    channel: &'a str,
    reply_to: Value,
    data: Map<String, Value>,
    thread: String,
    audience: Audience,
    first_id: Option<&'a str>,
}

impl<'a> Route<'a> {
    fn elsewhere(channel: &'a str, to: &str, audience: Audience, mut data: Map<String, Value>) -> Self {
        data.insert("to".into(), to.into());
        Self {
            channel,
            reply_to: Value::Null,
            data,
            thread: derive_id("thr", &[channel, "to", to]),
            audience,
            first_id: None,
        }
    }
}

async fn answer(
    host: &Host,
    txn: &mut Txn<'_>,
    to: &Received,
    post: Post<'_>,
    data: Map<String, Value>,
) -> Result<()> {
    let Trigger { source, event, .. } = &to.trigger;
    let answer_in =
        host.channel(source).and_then(|channel| host.config.destinations.get(channel.answer_in.as_ref()?));
    let route = match answer_in {
        Some(destination) => {
            Route::elsewhere(&destination.channel, &destination.to, destination.audience(), data)
        }
        None => Route {
            channel: source,
            reply_to: event.reply_to.clone(),
            data,
            thread: to.thread.clone(),
            audience: event.audience.clone(),
            first_id: None,
        },
    };
    enqueue(host, txn, to, &post, route).await?;
    if let Some(task) = post.task {
        let deed = format!("posted: {}", gist(&harmless(post.text.trim()), 1000));
        tasks::announce(host, txn, task, &to.thread, &deed, post.taint.least_trusted).await?;
    }
    Ok(())
}

async fn enqueue(
    host: &Host,
    txn: &mut Txn<'_>,
    to: &Received,
    post: &Post<'_>,
    mut route: Route<'_>,
) -> Result<()> {
    let channel = host.channel(route.channel);
    let is_chat = channel.as_ref().is_some_and(|channel| channel.style() == Style::Chat);
    let morning = if is_chat { quiet_until(host, to).await? } else { None };
    // What waits for the morning has a queue of its own, so that it holds up no direct answer.
    let queue = keys::outbox(&morning.map_or(route.thread.clone(), |_| format!("{}.quiet", route.thread)));
    let longest = channel.and_then(|channel| channel.manifest.longest_message).map_or(usize::MAX, Into::into);
    let text = harmless(post.text.trim());
    if route.data.contains_key("to") {
        route.data.insert("title".into(), gist(text.lines().next().unwrap_or_default(), 80).into());
    }
    let mut parts = pieces(&text, longest).into_iter().peekable();
    while let Some(part) = parts.next() {
        let story_so_far =
            txn.get::<reeve_core::story::Story>(&keys::story(to.id())).await?.unwrap_or_default();
        let id = derive_id("out", &[to.id(), &story_so_far.steps.len().to_string()]);
        let id = route.first_id.take().map_or(id, Into::into);
        let mut data = route.data.clone();
        // Nobody should be able to approve what they have seen only the start of.
        if parts.peek().is_some() {
            data.remove("approval");
        }
        let message = Outgoing {
            id: id.clone(),
            channel: route.channel.into(),
            thread: route.thread.clone(),
            audience: route.audience.clone(),
            trigger: to.id().into(),
            task: post.task.map(Into::into),
            reply_to: route.reply_to.clone(),
            data,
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
        txn.append(keys::MESSAGE_LOG, &id);
        if !message.is_elsewhere() {
            txn.append(&keys::posts(&to.thread), &id);
        }
        records::add_fate(txn, to.id(), Fate::Replied { message: id }).await?;
    }
    Ok(())
}

/// The end of quiet hours, if they hold now and nobody in the thread is awake.
pub async fn quiet_until(host: &Host, to: &Received) -> Result<Option<Millis>> {
    let now = now();
    let Some(end) = host.config.quiet_hours.as_ref().and_then(|hours| hours.end(now)) else {
        return Ok(None);
    };
    // A task answers under the message that first asked, so the thread's later ones count too.
    let latest = Range::below(&keys::posts(&to.thread), LATEST_POSTS).reversed();
    let latest: Vec<Received> = records::indexed(&host.db, latest, keys::trigger).await?;
    let is_awake = |post: &Received| post.trigger.event.author.human && now <= post.at + STILL_AWAKE;
    Ok((!latest.iter().chain([to]).any(is_awake)).then_some(end))
}

/// Puts a parked message at the end of its thread's queue. False if no recent one has this id.
pub async fn resend(host: &Host, id: &str) -> Result<bool> {
    let listed = host.db.scan::<String>(Range::below(keys::PARKED, usize::MAX)).await?;
    transact!(host, |txn| {
        let message: Option<Outgoing> = txn.get(&keys::message(id)).await?;
        let Some(message) = message.filter(|message| matches!(message.delivery, Delivery::Parked { .. }))
        else {
            return Ok(false);
        };
        txn.push(&keys::outbox(&message.thread), &id);
        // With one attempt on record, the next first looks whether any got through.
        let delivery = Delivery::Pending { not_before: 0, reason: None };
        txn.put(&keys::message(id), &Outgoing { attempts: 1, delivery, ..message });
        listed.iter().filter(|(_, parked)| parked == id).for_each(|(key, _)| txn.delete(key));
    });
    Ok(true)
}

/// How [`troubles`] names a channel's sending.
pub fn part(channel: &str) -> String {
    format!("sending on the channel {channel}")
}

/// The channels whose messages are stuck, worded as the host's problems are. It is read from the store, so it
/// holds on every host and after a restart.
pub async fn troubles(host: &Host) -> Result<BTreeMap<String, String>> {
    let mut stuck = BTreeMap::<String, (usize, Option<String>)>::new();
    for queue in host.db.busy_queues_of(&keys::outbox("")).await? {
        // A damaged record is its consumer's to report.
        let Some(entry) = host.db.peek::<String>(&queue, 1).await.unwrap_or_default().pop() else { continue };
        let Ok(Some(message)) = host.db.get::<Outgoing>(&keys::message(&entry.value)).await else { continue };
        if let Delivery::Pending { not_before, reason: Some(reason) } = message.delivery
            && message.attempts > 0
        {
            let (threads, trouble) = stuck.entry(part(&message.channel)).or_default();
            *threads += 1;
            // An attempt that is under way has been counted already.
            if message.attempts > PASSING_ATTEMPTS + 1 || not_before > now() + PASSING_WAIT {
                *trouble = Some(reason);
            }
        }
    }
    let troubles = stuck.into_iter().filter_map(|(part, (threads, reason))| {
        Some((part, format!("messages wait in {threads} thread(s): {}", reason?)))
    });
    Ok(troubles.collect())
}

pub async fn serve(host: &Arc<Host>, queue: &str) -> Result<Next> {
    let Some(entry) = host.db.peek::<String>(queue, 1).await?.pop() else { return Ok(Next::Idle) };
    let key = keys::message(&entry.value);
    let mut txn = host.begin();
    let mut message: Outgoing = txn.require(&key).await?;
    if let Delivery::Pending { not_before, .. } = message.delivery
        && not_before > txn.now
    {
        return Ok(Next::At(not_before));
    }
    let channel = host.channel(&message.channel);
    if let Some(until) = channel.as_ref().and_then(|channel| channel.held_until()) {
        return Ok(Next::At(until));
    }
    let outage = channel.as_ref().map(|channel| &channel.outage);
    if message.attempts > PASSING_ATTEMPTS
        && let Some(Err(turn)) = outage.map(|outage| outage.take_turn(txn.now))
    {
        // The least tried asks first, so that a message which always fails cannot take every turn.
        return Ok(Next::At(turn + Millis::from(message.attempts).min(1000)));
    }
    message.attempts += 1;
    txn.put(&key, &message);
    txn.commit().await?;

    message.delivery = match send(host, &message).await? {
        Ok(receipt) => Delivery::Sent { receipt },
        Err(ChannelError::Refused(reason) | ChannelError::Malformed(reason)) => Delivery::Parked { reason },
        Err(error) if message.attempts >= GIVE_UP_AFTER_ATTEMPTS && now() >= message.at + GIVE_UP_AFTER => {
            Delivery::Parked { reason: error.to_string() }
        }
        Err(error) => {
            let asked = if let ChannelError::Retry { after_ms, .. } = error { after_ms } else { None };
            outage.filter(|_| asked.is_none()).inspect(|outage| outage.note_failure(now()));
            let pause = asked.unwrap_or(backoff(message.attempts - 1, LONGEST_PAUSE).as_secs() * 1000);
            Delivery::Pending { not_before: now().saturating_add(pause), reason: Some(error.to_string()) }
        }
    };
    transact!(host, |txn| {
        txn.put(&key, &message);
        if let Delivery::Parked { reason } = &message.delivery {
            tracing::warn!("{} is parked: {reason}", message.id);
            txn.append(keys::PARKED, &message.id);
        }
        if !matches!(message.delivery, Delivery::Pending { .. }) {
            txn.consume(&entry).await?;
        }
    });
    if matches!(message.delivery, Delivery::Sent { .. }) && outage.is_some_and(|outage| outage.end()) {
        host.db.busy_queues_of(&keys::outbox("")).await?.into_iter().for_each(|queue| host.wake(queue));
    }
    if !matches!(message.delivery, Delivery::Pending { .. }) {
        let (kind, failed) = (
            Kind::Reply { id: &message.id, channel: &message.channel },
            matches!(message.delivery, Delivery::Parked { .. }),
        );
        host.telemetry.note(Work { trigger: &message.trigger, kind, began: message.at, failed });
    }
    Ok(Next::Again)
}

async fn send(host: &Arc<Host>, message: &Outgoing) -> Result<Result<String, ChannelError>> {
    let Some(channel) = host.channel(&message.channel) else {
        let reason = format!("the channel {} is no longer configured", message.channel);
        let may_come = host.db.is_shared() && now() < message.at + CONFIGURATIONS_AGREE_AFTER;
        return Ok(Err(match may_come {
            true => ChannelError::Retry { reason, after_ms: None },
            false => ChannelError::Refused(reason),
        }));
    };
    let outgoing = reeve_runtime::Outgoing {
        id: message.id.clone(),
        kind: if message.is_elsewhere() { "post" } else { "reply" }.into(),
        reply_to: message.reply_to.clone(),
        text: message.text.clone(),
        maybe_sent: message.attempts > 1,
        data: message.data.clone().into(),
    };
    channel.deliver(host, outgoing).await
}
