//! Requests that run later, once or every week, under the rights that their requester has by then.

use crate::{host::Host, ingest, keys, records, scheduler::Next, tasks, timing};
use anyhow::Result;
use reeve_core::{
    control::Actor, derive_id, event::Trigger, lane::Lane, router::When, story::Fate, task::Brief,
    text::gist, thread::Received,
};
use reeve_protocol::{Millis, Role, visible};
use reeve_store::{Db, Range, Txn};
use serde::{Deserialize, Serialize};

const MOST_PER_LANE: usize = 50;
const RECHECK_REQUESTER: Millis = 60_000;

#[derive(Serialize, Deserialize)]
pub struct Schedule {
    pub id: String,
    pub trigger: String,
    pub requester: String,
    /// The start of the requester's own words.
    pub request: String,
    pub brief: Brief,
    pub when: When,
    pub next: Millis,
}

impl Schedule {
    pub fn line(&self) -> String {
        let Self { id, requester, request, next, .. } = self;
        format!("{id} (next at {:.0}) for {requester}: {}", timing::timestamp(*next), visible(request))
    }
}

fn folder(lane: &Lane) -> String {
    format!("{}/{}", keys::SCHEDULES, lane.id())
}

pub async fn of_lane(db: &Db, lane: &Lane) -> reeve_store::Result<Vec<Schedule>> {
    db.values(Range::below(&folder(lane), usize::MAX)).await
}

/// The inner error is for the Router's model.
pub async fn create(
    host: &Host,
    txn: &mut Txn<'_>,
    received: &Received,
    brief: Brief,
    when: When,
) -> Result<Result<String, String>> {
    let next = match timing::next_run(&when, txn.now) {
        Ok(next) => next,
        Err(why) => return Ok(Err(format!("Not scheduled: {why}."))),
    };
    if of_lane(&host.db, &received.lane()).await?.len() >= MOST_PER_LANE {
        return Ok(Err(format!("Not scheduled: there are {MOST_PER_LANE} schedules here already.")));
    }
    let id = derive_id("sch", &[received.id()]);
    let (trigger, request) = (received.id().into(), gist(&received.trigger.event.text, 160));
    let schedule =
        Schedule { id: id.clone(), trigger, requester: received.requester(), request, brief, when, next };
    let key = format!("{}/{id}", folder(&received.lane()));
    txn.put(&key, &schedule);
    txn.insert(&keys::timer(&id), 0, &key);
    records::add_fate(txn, received.id(), Fate::Scheduled { schedule: id }).await?;
    Ok(Ok(schedule.line()))
}

/// With no lane, for the API, any schedule is within reach.
pub async fn remove(
    host: &Host,
    txn: &mut Txn<'_>,
    id: &str,
    actor: &Actor,
    lane: Option<&Lane>,
) -> Result<Result<String, String>> {
    let key = host.db.peek::<String>(&keys::timer(id), 1).await?.pop().map(|entry| entry.value);
    let Some(key) = key.filter(|key| lane.is_none_or(|lane| key.starts_with(&folder(lane)))) else {
        return Ok(Err("There is no such schedule.".into()));
    };
    if txn.get::<Schedule>(&key).await?.is_some_and(|schedule| schedule.requester != actor.name)
        && actor.role < Role::Owner
    {
        return Ok(Err("Only its requester or an owner may end it.".into()));
    }
    txn.delete(&key);
    txn.withdraw(&keys::timer(id), 0);
    Ok(Ok(format!("Ended {id}.")))
}

pub async fn serve(host: &Host, queue: &str) -> Result<Next> {
    let Some(entry) = host.db.peek::<String>(queue, 1).await?.pop() else { return Ok(Next::Idle) };
    let mut txn = host.begin();
    let Some(mut schedule) = txn.get::<Schedule>(&entry.value).await? else { return Ok(Next::Idle) };
    if schedule.next > txn.now {
        return Ok(Next::At(schedule.next));
    }
    let role = host.config.people.role(&schedule.requester);
    if role.is_some() && crate::access::is_suspended(host, &schedule.requester).await? {
        return Ok(Next::At(txn.now + RECHECK_REQUESTER));
    }
    start_run(host, &mut txn, &schedule, role).await?;
    // Counted from now, so that however many runs were missed, one happens.
    let next = timing::next_run(&schedule.when, txn.now).ok();
    match next.filter(|_| schedule.when.days.is_some() && role.is_some()) {
        Some(next) => {
            schedule.next = next;
            txn.put(&entry.value, &schedule);
        }
        None => {
            txn.delete(&entry.value);
            txn.consume(&entry).await?;
        }
    }
    txn.commit().await?;
    Ok(Next::Again)
}

/// Each run is a trigger of its own, which repeats the request.
async fn start_run(host: &Host, txn: &mut Txn<'_>, schedule: &Schedule, role: Option<Role>) -> Result<()> {
    let asked = crate::places::refresh(host, txn.require(&keys::trigger(&schedule.trigger)).await?).await?;
    let id = derive_id("trg", &[&schedule.id, &schedule.next.to_string()]);
    let mut trigger = Trigger { id, role: role.unwrap_or(Role::Outsider), ..asked.trigger };
    trigger.event.kind = "schedule".into();
    trigger.event.author.human = false;
    trigger.event.time = timing::timestamp(schedule.next).to_string();
    let received = ingest::store(txn, trigger, asked.thread);
    if role.is_none() {
        let reason =
            format!("{} is no longer among the people, so {} has ended", schedule.requester, schedule.id);
        records::add_fate(txn, received.id(), Fate::Dropped { by: "the host".into(), reason }).await?;
        return Ok(());
    }
    let task = derive_id("tsk", &[received.id()]);
    tasks::create(host, txn, &task, &received, received.mandate(), schedule.brief.clone()).await
}
