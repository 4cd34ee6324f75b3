//! The step commit: a task's mail, its worker's step and all that follows from them, written at once.

use crate::{
    access::roster,
    channels::CHAT,
    host::{Host, lock},
    ingest, keys,
    outbox::{self, Post},
    plugins::stepping::WorkerKind,
    progress, records,
    scheduler::Next,
    telemetry::{Kind, Work},
    watchdog::{
        Chart,
        incidents::{self, Incident},
    },
};
use anyhow::Result;
use reeve_core::{
    admission::{Mode, without_tasks},
    lane::Lane,
    router::{Ask, choose_device},
    slots::Requester,
    story::Fate,
    task::{Brief, Effect, Job, Mail, State, Task},
    thread::{Received, Thread},
    worker::Reported,
};
use reeve_protocol::{Mandate, Millis, Role, Taint};
use reeve_runtime::Fault;
use reeve_store::{Entry, Range, Txn};
use serde::{Deserialize, Serialize};

const MAIL_PER_STEP: usize = 64;
/// Checks fail in bursts. The task wakes once they have paused this long, or gone on for ten times that.
const BURST_GAP: Millis = 2000;

/// An entry in a job's queue.
#[derive(Serialize, Deserialize)]
pub struct Dispatched {
    pub id: u64,
    pub job: Job,
}

pub async fn create(
    host: &Host,
    txn: &mut Txn<'_>,
    id: &str,
    received: &Received,
    mandate: Mandate,
    brief: Brief,
) -> Result<()> {
    let task = prepare(host, txn, id, received, mandate, brief);
    start(host, txn, task).await
}

/// A new task with a fresh context, which goes on from what `earlier` published.
pub async fn retry(host: &Host, txn: &mut Txn<'_>, id: &str, earlier: &Task, role: Role) -> Result<()> {
    let received: Received = txn.require(&keys::trigger(&earlier.mandate.trigger)).await?;
    let mandate = Mandate { role, ..earlier.mandate.clone() };
    let mut task = prepare(host, txn, id, &received, mandate, earlier.brief.clone());
    task.take_over_from(earlier);
    // With no remote, the branch is on that device alone.
    if task.evidence.branch.is_some()
        && host.devices.workspace_of(earlier).is_some_and(|it| it.remote.is_none())
    {
        (task.device, task.local) = (earlier.device.clone(), earlier.local);
    }
    if let Some(pull) = &task.pull_request {
        subscribe(txn, id, &pull.thread).await?;
    }
    start(host, txn, task).await
}

fn prepare(
    host: &Host,
    txn: &mut Txn<'_>,
    id: &str,
    received: &Received,
    mut mandate: Mandate,
    brief: Brief,
) -> Task {
    // They may have been removed since they asked, or since a rule was given their name.
    if mandate.role >= Role::Member {
        mandate.role =
            mandate.role.min(host.config.people.role(&mandate.requester).unwrap_or(Role::Outsider));
    }
    let order = txn.append(keys::TASK_LOG, &id);
    let mut task = Task::new(id.into(), received, mandate, brief, txn.now, order);
    let (offers, workspace) = (host.devices.offers(), task.brief.workspace.as_deref());
    let terminal =
        received.terminal().filter(|_| received.trigger.source == CHAT && task.mandate == received.mandate());
    let permitted = offers.iter().filter(|offer| offer.bar(workspace, &task.mandate).is_none());
    let own = permitted.map(|offer| &offer.description).find(|device| {
        Some(device.device.as_str()) == terminal
            && workspace.is_some()
            && device.accepts(workspace, &task.mandate)
    });
    task.local = own.is_some();
    task.device =
        own.map(|own| own.device.clone()).or_else(|| choose_device(&offers, workspace, &task.mandate));
    // A kind that is gone gives no rights, and the task fails at its first step.
    let kind = host.plugins().workers.get(task.brief.kind()).cloned();
    task.rights = Some(kind.map(|kind| kind.rights.clone()).unwrap_or_default());
    task
}

async fn start(host: &Host, txn: &mut Txn<'_>, mut task: Task) -> Result<()> {
    task.privacy.visibility = host.devices.workspace_of(&task).map(|workspace| workspace.visibility);
    let id = task.id.as_str();
    save(txn, &task, false);
    txn.put(&keys::nth(&keys::tasks_of(&task.mandate.audience), task.order), &id);
    txn.push(&keys::task_inbox(id), &Mail::Nudge);
    if !task.is_hidden() {
        subscribe(txn, id, &task.thread).await?;
    }
    records::add_fate(txn, &task.mandate.trigger, Fate::Delegated { task: id.into() }).await?;
    Ok(())
}

pub async fn subscribe(txn: &mut Txn<'_>, task: &str, thread: &str) -> Result<()> {
    let mut record: Thread = txn.require(&keys::thread(thread)).await?;
    // Otherwise the oldest would go, so that strangers' tasks could cut a member's off from its thread.
    if record.subscribers.len() >= Thread::MOST_SUBSCRIBERS && !record.subscribers.iter().any(|id| id == task)
    {
        let mut claims = Vec::new();
        for (index, id) in record.subscribers.iter().enumerate() {
            let other: Option<Task> = txn.get(&keys::task(id)).await?;
            claims.push((
                other.map(|other| (other.state.is_open(), other.mandate.role >= Role::Member)),
                index,
            ));
        }
        claims
            .into_iter()
            .min()
            .into_iter()
            .for_each(|(_, weakest)| drop(record.subscribers.remove(weakest)));
    }
    record.subscribe(task);
    txn.put(&keys::thread(thread), &record);
    Ok(())
}

fn save(txn: &mut Txn<'_>, task: &Task, was_open: bool) {
    txn.put(&keys::task(&task.id), task);
    let index = keys::nth(&keys::open_tasks(&task.mandate.audience), task.order);
    match (was_open, task.state.is_open()) {
        (false, true) => {
            txn.put(&index, &task.id);
            txn.put(&Chart::key(&task.id), &Chart::new(task, index));
        }
        (true, false) => {
            txn.delete(&index);
            txn.delete(&Chart::key(&task.id));
            txn.append(keys::ENDED_LOG, &task.id);
        }
        _ => {}
    }
}

/// Tells the other open tasks on a thread what one has done there.
pub async fn announce(
    host: &Host,
    txn: &mut Txn<'_>,
    task: &str,
    thread: &str,
    deed: &str,
    trust: Role,
) -> Result<()> {
    let Some(thread) = host.db.get::<Thread>(&keys::thread(thread)).await? else { return Ok(()) };
    let text = format!("[For your information: {task}, another task in {}, {deed}]", thread.id);
    let notice = Mail::Notice { text, taint: Taint::of(trust, &thread.audience) };
    for other in records::tasks(&host.db, &thread.subscribers).await? {
        if other.id != task && other.state.is_open() {
            txn.push(&keys::task_inbox(&other.id), &notice);
        }
    }
    Ok(())
}

/// Gives the tasks that were working their slots again, and puts those that were queued back in line.
pub async fn resume_all(host: &Host) -> Result<()> {
    let mut ids: Vec<String> = host.db.values(Range::below(keys::OPEN_TASKS, usize::MAX)).await?;
    ids.retain(|id| host.cluster.prefers(id));
    for task in records::tasks(&host.db, &ids).await? {
        if task.state == State::Working {
            lock(&host.slots).occupy(&task.id, &Requester::of(&task.mandate));
        }
        if task.wants_slot().is_some() || task.state == State::Working {
            host.wake(keys::task_inbox(&task.id));
        }
    }
    Ok(())
}

pub async fn step(host: &Host, queue: &str, id: &str) -> Result<Next> {
    let entries = next_mail(host, queue).await?;
    let mut txn = host.begin();
    if entries.is_empty() && txn.get_bytes(&keys::task(id)).await?.is_none() {
        // The commit that was to make it failed, and woke this queue all the same.
        host.give_up_slot(id);
        return Ok(Next::Idle);
    }
    let mut task: Task = txn.require(&keys::task(id)).await?;
    let take_slot = |task: &Task| {
        task.wants_slot()
            .is_some_and(|place| lock(&host.slots).take(id, &Requester::of(&task.mandate), place))
    };
    if entries.is_empty() && !take_slot(&task) {
        // Its last step may have been another host's, or have seemed to fail.
        settle_slot(host, &task);
        return Ok(Next::Idle);
    }
    if let Some(end) = end_of_burst(&mut txn, &entries).await?.filter(|&end| end > txn.now) {
        return Ok(Next::At(end));
    }
    let (was_open, limits) = (task.state.is_open(), host.config.tasks.limits());
    let (mut effects, shown) = (Vec::new(), progress::line(&task));
    task.pass_time(txn.now);
    crate::places::refresh_task(host, &mut task).await?;
    for entry in entries {
        if matches!(entry.value, Mail::Stop { .. } | Mail::Pause) {
            txn.use_reserve();
        }
        if txn.consume(&entry).await? {
            match entry.value {
                // Reopening would lend rights that its requester has lost.
                Mail::Trigger { id, .. } if !task.state.is_open() && !roster::backs(host, &task.mandate) => {
                    effects.push(Effect::Return { trigger: id, reason: None });
                }
                Mail::Trigger { id, note } => {
                    task.hear(&txn.require(&keys::trigger(&id)).await?, note, limits, &mut effects);
                }
                mail => task.receive(mail, &mut effects),
            }
        }
    }
    let plugins = host.plugins();
    let kind = plugins.workers.get(task.brief.kind());
    kind.inspect(|kind| kind.narrow(&mut task));
    if task.can_yield_slot() && lock(&host.slots).is_over_share(id) {
        host.give_up_slot(id);
    }
    let has_slot = take_slot(&task);
    if has_slot && let Some(events) = task.advance(&mut effects) {
        if let Some(Err(later)) =
            kind.filter(|kind| kind.runs(&task)).map(|kind| lock(&kind.circuit).admit(txn.now))
        {
            return Ok(Next::At(later));
        }
        let state = txn.get_bytes(&keys::worker_state(id)).await?.unwrap_or_default();
        let stepped = plugins.step(host, &mut txn, &mut task, &state, &events).await?;
        if let Some(kind) = kind.filter(|kind| kind.runs(&task)) {
            note_worker_health(host, kind, stepped.as_ref().err()).await?;
        }
        match stepped {
            Ok((state, commands)) => {
                txn.put_bytes(&keys::worker_state(id), state);
                commands.into_iter().for_each(|command| task.obey(command, limits, &mut effects));
            }
            Err(fault) => {
                let symptom = if matches!(fault, Fault::Failed(_)) {
                    "state that cannot be restored"
                } else {
                    "trapping worker"
                };
                let incident =
                    Incident::new(id, symptom, &fault.to_string(), "failed, and its requester told");
                Incident { taint: task.taint.clone(), ..incident }.log(&mut txn);
                task.fail(
                    format!("Its worker broke down: {fault}. `retry {id}` starts it afresh."),
                    &mut effects,
                );
            }
        }
    }
    task.settle(has_slot, txn.now);
    save(&mut txn, &task, was_open);
    progress::note(host, &mut txn, &task, &shown).await?;
    for effect in effects {
        record(host, &mut txn, &task, effect).await?;
    }
    txn.commit().await?;

    if was_open && !task.state.is_open() {
        let (trigger, failed) = (&task.mandate.trigger, task.state == State::Failed);
        host.telemetry.note(Work { trigger, kind: Kind::Task { id }, began: task.created, failed });
    }
    settle_slot(host, &task);
    Ok(Next::Again)
}

/// A `stop` overtakes a backlog.
async fn next_mail(host: &Host, queue: &str) -> Result<Vec<Entry<Mail>>> {
    let mut entries = host.db.peek::<Mail>(queue, MAIL_PER_STEP).await?;
    if entries.len() == MAIL_PER_STEP {
        let later = host.db.peek::<Mail>(queue, usize::MAX).await?.into_iter().skip(MAIL_PER_STEP);
        entries.extend(later.filter(|entry| matches!(entry.value, Mail::Stop { .. })));
    }
    Ok(entries)
}

fn settle_slot(host: &Host, task: &Task) {
    match task.state {
        State::Working => lock(&host.slots).occupy(&task.id, &Requester::of(&task.mandate)),
        State::Queued => {}
        _ => host.give_up_slot(&task.id),
    }
}

/// A component that faults on task after task is given no more of them, but for one now and then.
async fn note_worker_health(host: &Host, kind: &WorkerKind, fault: Option<&Fault>) -> Result<()> {
    let part = &kind.part();
    let incident = match fault {
        Some(_) if lock(&kind.circuit).fail(crate::host::now(), None) => {
            host.problems.set(part, "it faults on every task, so tasks wait");
            Incident::new(part, "poisonous component", "it faulted on three steps in a row", "quarantined")
        }
        None if lock(&kind.circuit).succeed() => {
            host.problems.clear(part);
            Incident::new(part, "recovered", "it has taken a step", "back in use")
        }
        _ => return Ok(()),
    };
    incidents::record_and_tell(host, incident).await
}

/// None unless all the mail is from CI.
async fn end_of_burst(txn: &mut Txn<'_>, entries: &[Entry<Mail>]) -> Result<Option<Millis>> {
    let mut times = Vec::new();
    for entry in entries {
        let Mail::Trigger { id, .. } = &entry.value else { return Ok(None) };
        let received: Received = txn.require(&keys::trigger(id)).await?;
        if received.trigger.event.kind != "ci" {
            return Ok(None);
        }
        times.push(received.at);
    }
    Ok(times.first().zip(times.last()).map(|(first, last)| (last + BURST_GAP).min(first + 10 * BURST_GAP)))
}

/// The card for a report that may go to the thread of `to`. Sources that its readers may not see have been
/// released by then, and no longer count.
pub fn report(task: &Task, to: &Received, state: Reported, summary: String) -> Ask {
    let (lane, mut taint) = (Lane::of(&to.trigger.event.audience, task.requested_by), task.taint.clone());
    taint.sources.retain(|source| *source == lane.audience || lane.may_see(source));
    Ask::Report { task: task.id.clone(), state, summary, taint, caveat: task.checkout.stale.clone() }
}

async fn record(host: &Host, txn: &mut Txn<'_>, task: &Task, effect: Effect) -> Result<()> {
    match effect {
        Effect::Append { index, message } => {
            txn.put(&keys::nth(&keys::transcript(&task.id), index), &message)
        }
        Effect::Dispatch { queue, id, job } => txn.insert(&queue, id, &Dispatched { id, job }),
        Effect::Withdraw { queue, id } => txn.withdraw(&queue, id),
        Effect::Report { trigger, state, summary } => {
            let received = txn.require(&keys::trigger(&trigger)).await?;
            records::push_card(txn, &received, report(task, &received, state, summary));
        }
        Effect::Notify { trigger, text } => {
            let received = txn.require(&keys::trigger(&trigger)).await?;
            outbox::post(host, txn, &received, Post::notice(&text)).await?;
        }
        Effect::Return { trigger, reason } => {
            let story =
                records::add_fate(txn, &trigger, Fate::Returned { task: task.id.clone(), reason }).await?;
            if !story.is_with_a_task() {
                let received: Received = txn.require(&keys::trigger(&trigger)).await?;
                let mode = host
                    .plugins()
                    .channels
                    .get(&received.trigger.source)
                    .map_or(Mode::Off, |channel| channel.mode);
                ingest::send_on(host, txn, &received, without_tasks(&received, mode)).await?;
            }
        }
        Effect::Announce { text } if !task.is_hidden() => {
            announce(host, txn, &task.id, &task.thread, &text, task.taint.least_trusted).await?;
        }
        Effect::Announce { .. } => {}
    }
    Ok(())
}
