//! What the Watchdog saw and did, and its notices to those who run the host.

use crate::{
    channels::CHAT,
    host::{Host, lock, now},
    ingest, keys,
    memory::{archive, posts},
    outbox::{self, Post},
    records,
    timing::timestamp,
};
use anyhow::Result;
use reeve_core::{
    derive_id,
    event::{Author, Event, Trigger},
    story::Fate,
    text::gist,
    thread::{Received, Thread},
};
use reeve_protocol::{Audience, Millis, Role, Taint, visible};
use reeve_store::Txn;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub const LOG: &str = "log/incident";
/// A part that flaps is recorded once in this time.
const REPEATS_AFTER: Millis = 10 * 60 * 1000;

#[derive(Clone, Serialize, Deserialize)]
pub struct Incident {
    pub id: String,
    pub at: Millis,
    /// A task's id, or a part of the host.
    pub subject: String,
    pub symptom: String,
    pub evidence: String,
    pub remedy: String,
    /// Of the evidence.
    pub taint: Taint,
}

impl Incident {
    pub fn new(subject: &str, symptom: &str, evidence: &str, remedy: &str) -> Self {
        let at = now();
        Self {
            id: derive_id("inc", &[subject, symptom, remedy, &at.to_string()]),
            at,
            subject: subject.into(),
            symptom: symptom.into(),
            evidence: gist(evidence, 1000),
            remedy: remedy.into(),
            taint: Taint::of(Role::Service, &Audience::Team),
        }
    }

    pub fn line(&self) -> String {
        let Self { id, at, subject, symptom, evidence, remedy, .. } = self;
        visible(&format!(
            "{id} at {:.0}, {subject}: {symptom} ({evidence}). Remedy: {remedy}.",
            timestamp(*at)
        ))
    }

    /// For one that belongs in the same commit as its remedy.
    pub fn log(&self, txn: &mut Txn<'_>) {
        txn.append(LOG, self);
    }
}

/// False if the same was recorded a moment ago.
pub async fn record(host: &Host, incident: Incident) -> Result<bool> {
    {
        let mut recorded = lock(&host.watchdog.recorded);
        recorded.retain(|_, at| *at + REPEATS_AFTER > incident.at);
        let kind = format!("{} {} {}", incident.subject, incident.symptom, incident.remedy);
        if recorded.contains_key(&kind) {
            return Ok(false);
        }
        recorded.insert(kind, incident.at);
    }
    tracing::warn!("{}: {}; {}", incident.subject, incident.symptom, incident.remedy);
    transact!(host, |txn| incident.log(txn));
    Ok(true)
}

/// For an incident that a person may have to look into.
pub async fn record_and_tell(host: &Host, incident: Incident) -> Result<()> {
    let Incident { id, subject, symptom, remedy, .. } = &incident;
    let text = format!("Watchdog, on {subject}: {symptom}. Remedy: {remedy}. ({id})");
    if record(host, incident).await? {
        transact!(host, |txn| tell_maintainers(host, txn, &text).await?);
    }
    Ok(())
}

pub async fn tell_maintainers(host: &Host, txn: &mut Txn<'_>, text: &str) -> Result<()> {
    let operator = host.config.people.operator().name;
    let id = derive_id("trg", &["watchdog", &txn.next_order().to_string()]);
    let (source, thread, event) = match chosen_thread(host).await? {
        Some(Received { trigger, thread, .. }) => (trigger.source, thread, trigger.event),
        None => (CHAT.into(), ingest::thread_id(CHAT, &format!("{operator}/watchdog")), in_chat(&operator)),
    };
    let author = Author { id: "watchdog".into(), name: "watchdog".into(), human: false, own: true };
    let (kind, time) = ("notice".into(), timestamp(txn.now).to_string());
    let event = Event {
        key: id.clone(),
        kind,
        author,
        text: String::new(),
        time,
        addressed: false,
        data: Value::Null,
        ..event
    };
    if txn.get_bytes(&keys::thread(&thread)).await?.is_none() {
        txn.put(&keys::thread(&thread), &Thread::new(thread.clone(), source.clone(), &event));
    }
    let received =
        ingest::store(txn, Trigger { id, source, role: Role::Service, person: None, event }, thread);
    records::add_fate(txn, received.id(), Fate::Obeyed { outcome: "a notice of the Watchdog's".into() })
        .await?;
    outbox::post(host, txn, &received, Post::notice(text)).await
}

/// The latest message in `reports_to`, unless strangers can read it.
async fn chosen_thread(host: &Host) -> Result<Option<Received>> {
    let Some(thread) = &host.config.watchdog.reports_to else { return Ok(None) };
    let posts = posts::latest(&host.db, thread.trim(), 1000).await?;
    let latest = match posts.iter().find(|post| post.starts_with("trg_")) {
        Some(id) => archive::get::<Received>(&host.db, &keys::trigger(id)).await?,
        None => None,
    };
    let latest = match latest {
        Some(latest) => Some(crate::places::refresh(host, latest).await?),
        None => None,
    };
    let latest = latest.filter(|received| received.trigger.event.audience.is_internal());
    match latest {
        Some(_) => host.problems.clear("watchdog.reports_to"),
        None => host.problems.set(
            "watchdog.reports_to",
            "that thread is unknown or public, or shared with outsiders, so notices go to chat",
        ),
    }
    Ok(latest)
}

fn in_chat(person: &str) -> Event {
    let (key, kind, text, time) = Default::default();
    Event {
        thread: format!("{person}/watchdog"),
        group: "watchdog".into(),
        audience: Audience::Private(person.into()),
        author: Author { id: person.into(), name: person.into(), human: false, own: true },
        addressed: false,
        reply_to: json!({ "person": person, "conversation": "watchdog" }),
        data: Value::Null,
        key,
        kind,
        text,
        time,
    }
}
