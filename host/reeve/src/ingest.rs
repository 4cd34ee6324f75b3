//! The ingest commit: a channel's input becomes triggers, each with its fate and its inbox entry, before
//! anything is acknowledged.

use crate::{
    benchmark::Part,
    channels::{CHAT, Channel},
    controls, deferred, enclosures, filters,
    host::Host,
    keys,
    memory::archive,
    outbox::{self, Post},
    places, pressure, records,
    telemetry::{Kind, Work},
    watchdog::consulting,
};
use anyhow::Result;
use reeve_core::{
    admission::{Arrival, Mode, Route, admit},
    control::{Actor, Verb},
    derive_id,
    event::{Event, Trigger, Verdict},
    router::Ask,
    story::Fate,
    task::Mail,
    text::gist,
    thread::{Received, Thread},
};
use reeve_protocol::{Audience, Millis, Role};
use reeve_runtime::{Action, ChannelError, ChannelInput};
use reeve_store::Txn;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::sync::{Arc, atomic::Ordering};

const MOST_RACES: usize = 20;
/// In the `meta` of a line that the owner of this host's device typed on it. No HTTP header can have such a name.
pub const TERMINAL: &str = ":terminal";

/// What one input came to.
#[derive(Serialize, JsonSchema)]
pub struct Ingested {
    /// Those that were known already included.
    pub triggers: Vec<String>,
    pub skipped: Vec<String>,
    /// What the component wants a webhook's sender to get, in place of the rest.
    #[serde(skip)]
    pub response: Option<Value>,
}

/// A delivery that was understood to be no event.
#[derive(Serialize, Deserialize)]
pub struct Skipped {
    pub channel: String,
    pub at: Millis,
    pub reason: String,
}

/// A fault of the input's or the component's is a [`ChannelError`].
pub async fn ingest(host: &Arc<Host>, channel: &Arc<Channel>, input: ChannelInput) -> Result<Ingested> {
    ingest_at(host, channel, input, None).await
}

/// `cursor` is where the source has got to, once this input is in.
pub async fn ingest_at(
    host: &Arc<Host>,
    channel: &Arc<Channel>,
    mut input: ChannelInput,
    cursor: Option<&Value>,
) -> Result<Ingested> {
    input.meta.extend(channel.meta());
    for _ in 0..MOST_RACES {
        if let Some(ingested) = translate_and_commit(host, channel, input.clone(), cursor).await? {
            return Ok(ingested);
        }
    }
    Err(ChannelError::Retry {
        reason: "other inputs keep changing the channel's state".into(),
        after_ms: None,
    }
    .into())
}

/// None if the input would replace a state that has changed since the component saw it.
async fn translate_and_commit(
    host: &Arc<Host>,
    channel: &Arc<Channel>,
    input: ChannelInput,
    cursor: Option<&Value>,
) -> Result<Option<Ingested>> {
    let began = crate::host::now();
    let (known, is_start) = (channel.state(host).await?, input.kind == "start");
    if known.is_none() && !is_start {
        return Err(channel.not_started().into());
    }
    let has_sender = matches!(input.kind.as_str(), "webhook" | "line");
    let state = known.as_ref().unwrap_or(&Value::Null);
    let terminal = input.meta.iter().find(|(name, _)| name == TERMINAL).map(|(_, device)| device.clone());
    let output = channel.component.receive(input, state, channel.service(host)).await;
    channel.note(&output);
    let output = output?;
    if !is_start {
        channel.heard_at.store(crate::host::now(), Ordering::Relaxed);
    }
    let new_state = output.state.or(known.is_none().then_some(Value::Null));
    let new_state = new_state.filter(|state| Some(state) != known.as_ref());
    let mut judged = Vec::new();
    for mut event in output.events {
        if let Some((device, data)) = terminal.as_deref().zip(event.data.as_object_mut()) {
            data.insert("terminal".into(), device.into());
        }
        let trigger = identify(host, channel, event);
        judged.push((filters::judge(host, &trigger).await?, trigger));
    }
    let has_news =
        new_state.is_some() || cursor.is_some() || !judged.is_empty() || !output.skipped.is_empty();
    if has_news {
        let new = transact!(host, |txn| {
            let mut new = Vec::new();
            if let Some(state) = &new_state {
                if txn.get::<Value>(&keys::channel_state(&channel.name)).await? != known {
                    return Ok(None);
                }
                txn.put(&keys::channel_state(&channel.name), state);
            }
            cursor.iter().for_each(|cursor| txn.put(&keys::cursor(&channel.name), cursor));
            for (verdict, trigger) in &judged {
                if !archive::has_seen(&host.db, txn, &trigger.id).await? {
                    let verdict = verdict.as_ref().map(|(filter, verdict)| (filter.as_str(), verdict));
                    accept(host, txn, channel, trigger, verdict, has_sender).await?;
                    new.push(&trigger.id);
                }
            }
            output.skipped.iter().for_each(|reason| log_skipped(txn, channel, reason.clone()));
            new
        });
        for trigger in new {
            host.telemetry.note(Work {
                trigger,
                kind: Kind::Trigger { channel: &channel.name },
                began,
                failed: false,
            });
        }
    }
    let mut response = None;
    for action in output.actions {
        match action {
            Action::Respond { json } => response = Some(json),
            action => channel.ask_anywhere(host, action).await?,
        }
    }
    let triggers = judged.into_iter().map(|(_, trigger)| trigger.id).collect();
    Ok(Some(Ingested { triggers, skipped: output.skipped, response }))
}

pub fn log_skipped(txn: &mut Txn<'_>, channel: &Channel, reason: String) {
    txn.append(keys::SKIPPED_LOG, &Skipped { channel: channel.name.clone(), at: txn.now, reason });
}

pub fn identify(host: &Host, channel: &Channel, mut event: Event) -> Trigger {
    let source = channel.name.clone();
    // Two services may give two conversations one id.
    if let Audience::Private(conversation) = &mut event.audience
        && source != CHAT
    {
        *conversation = format!("{source}:{conversation}");
    }
    let (person, role) = match host.config.people.identify(&source, &event.author.id) {
        _ if event.data["unverified"] == true => (None, Role::Outsider),
        // A check speaks for the machine that ran it, whoever's push set it off.
        _ if event.kind == "ci" || channel.manifest.service => (None, Role::Service),
        Some(person) => (Some(person.name), person.role),
        None => (None, Role::Outsider),
    };
    Trigger { id: derive_id("trg", &[&source, &event.key]), source, role, person, event }
}

/// Stores a trigger, with its text in pages if it is long.
pub fn store(txn: &mut Txn<'_>, mut trigger: Trigger, thread: String) -> Received {
    let pages = enclosures::spill(txn, &mut trigger);
    let received = Received { trigger, thread, at: txn.now, pages };
    txn.put(&keys::trigger(received.id()), &received);
    txn.append(keys::TRIGGER_LOG, &received.id());
    received
}

pub fn thread_id(channel: &str, key: &str) -> String {
    derive_id("thr", &[channel, key])
}

/// What is over a quota is refused if it `has_sender` to tell, and otherwise deferred.
async fn accept(
    host: &Host,
    txn: &mut Txn<'_>,
    channel: &Channel,
    trigger: &Trigger,
    verdict: Option<(&str, &Verdict)>,
    has_sender: bool,
) -> Result<()> {
    let placed = places::learn(host, txn, trigger.clone()).await?;
    let received = store(txn, placed, thread_id(&channel.name, &trigger.event.thread));
    match route(host, txn, &received, verdict, channel.mode).await {
        Err(error) if !has_sender => deferred::add(txn, &received, verdict, error.downcast()?).await,
        routed => routed,
    }
}

/// Admits a stored trigger. If it is over a quota, this fails before it has written anything.
pub async fn route(
    host: &Host,
    txn: &mut Txn<'_>,
    received: &Received,
    verdict: Option<(&str, &Verdict)>,
    mode: Mode,
) -> Result<()> {
    let known = txn.get(&keys::thread(&received.thread)).await?;
    let mut thread = updated_thread(host, known, received);
    let subscribers = records::tasks(&host.db, &thread.subscribers).await?;
    let arrival = Arrival { received, verdict, subscribers: &subscribers, mode };
    let route = admit(&arrival, &mut thread);
    pressure::admit(host, txn, received, &route).await?;
    txn.put(&keys::thread(&thread.id), &thread);
    // A thread's history reaches models, and what was dropped must not.
    if !matches!(route, Route::Nowhere(Fate::Dropped { .. })) {
        txn.append(&keys::posts(&thread.id), &received.id());
        if let Some((filter, Verdict::Accept(reason))) = verdict {
            let fate = Fate::Accepted { by: format!("the filter {filter}"), reason: reason.clone() };
            records::add_fate(txn, received.id(), fate).await?;
        }
    }
    if crate::access::restored::hold(host, txn, received, &route).await? {
        return Ok(());
    }
    send_on(host, txn, received, route).await
}

fn updated_thread(host: &Host, known: Option<Thread>, received: &Received) -> Thread {
    let Trigger { source, role, event, .. } = &received.trigger;
    let mut thread = known.unwrap_or_else(|| Thread::new(received.thread.clone(), source.clone(), event));
    let title = gist(event.data["title"].as_str().unwrap_or_default(), 300);
    // A conversation's name in chat is most often only its random id.
    if !title.is_empty() && title != thread.title && source != CHAT {
        let opener = event.data["opening"]["author"].as_str();
        thread.titled_by = match opener {
            Some(opener) => host.config.people.role_of_account(source, opener).min(*role),
            None if event.kind == "message" => *role,
            None => Role::Outsider,
        };
        thread.title = title;
    }
    if let Some(url) = event.data["url"].as_str() {
        thread.url = gist(url, 500);
    }
    thread.audience = event.audience.clone();
    thread
}

/// Carries out a route, and records it as the trigger's fate.
pub async fn send_on(host: &Host, txn: &mut Txn<'_>, received: &Received, route: Route) -> Result<()> {
    let id = received.id();
    let fates = match route {
        Route::Nowhere(fate) => vec![fate],
        Route::Router(ask) => {
            records::push_card(txn, received, ask);
            vec![Fate::Routed]
        }
        Route::Tasks(_) if host.config.benchmark.lacks(Part::PassThrough) => {
            records::push_card(txn, received, Ask::Request);
            vec![Fate::Routed]
        }
        Route::Tasks(tasks) => {
            for task in &tasks {
                txn.push(&keys::task_inbox(task), &Mail::Trigger { id: id.into(), note: None });
            }
            tasks.into_iter().map(|task| Fate::Forwarded { task }).collect()
        }
        Route::Control(order)
            if order.verb == Verb::Consult && received.trigger.event.audience.is_internal() =>
        {
            txn.push(&consulting::queue(id), &id);
            vec![Fate::Obeyed { outcome: "a question for the Watchdog".into() }]
        }
        Route::Control(order) => {
            txn.use_reserve();
            let actor = Actor { name: received.requester(), role: received.trigger.role };
            let obeyed = controls::obey(host, txn, &actor, Some(received), &order).await?;
            let outcome = obeyed.unwrap_or_else(|refusal| refusal);
            outbox::post(host, txn, received, Post::notice(&outcome)).await?;
            vec![Fate::Obeyed { outcome: gist(&outcome, 200) }]
        }
    };
    for fate in fates {
        records::add_fate(txn, id, fate).await?;
    }
    Ok(())
}
