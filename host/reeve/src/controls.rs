//! Carries out the commands that need no model. Chat, CLI and API all come here.

use crate::{
    approvals, budgets,
    config::Limit,
    host::{Host, random_hex},
    ingest, keys, outbox, records, tasks,
    timing::timestamp,
    watchdog::filters,
};
use anyhow::Result;
use reeve_core::{
    admission::Route,
    control::{Actor, Order, Verb, check},
    derive_id,
    event::{Author, Event, Trigger},
    story::{Fate, Story},
    task::{Brief, Mail, Task},
    text::gist,
    thread::{Received, Thread},
};
use reeve_protocol::{Intent, Mandate, Role};
use reeve_store::Txn;

/// Both sides are worded for whoever gave the order.
pub type Outcome = Result<String, String>;

const LISTED: usize = 15;

/// `from` is the message that gave the order. With none it came over the API, which has checked what they see.
pub async fn obey(
    host: &Host,
    txn: &mut Txn<'_>,
    actor: &Actor,
    from: Option<&Received>,
    order: &Order,
) -> Result<Outcome> {
    let is_visible = |task: &Task| from.is_none_or(|from| task.is_visible_from(from));
    let mut meant = match (order.verb, &order.target, from) {
        (Verb::Approve | Verb::Deny, Some(id), _) => {
            return approvals::answer(host, txn, id, actor, order.verb == Verb::Approve).await;
        }
        (Verb::Promote, Some(id), _) => return promote(host, txn, actor, from, id).await,
        (Verb::Raise, Some(id), _) => return budgets::raise(host, txn, id, actor, Limit::default()).await,
        (Verb::Apply | Verb::Rollback | Verb::Consult, _, Some(from))
            if !from.trigger.event.audience.is_internal() =>
        {
            return Ok(Err("Ask me that where only the team can read the answer.".into()));
        }
        (Verb::Apply, Some(id), _) => return filters::apply(host, txn, id, actor).await,
        (Verb::Rollback, Some(id), _) => return filters::roll_back(host, txn, id, actor).await,
        (_, Some(id), _) => host.task(id).await?.into_iter().collect(),
        (_, None, Some(from)) => implied(host, actor, from, order.verb).await?,
        (_, None, None) => Vec::new(),
    };
    meant.retain(is_visible);
    let lines = || meant.iter().take(LISTED).map(|task| status_line(task, from)).collect::<Vec<_>>();
    match (order.verb, meant.as_slice()) {
        (_, []) if order.target.is_some() => Ok(Err("There is no such task.".into())),
        (Verb::Status, _) => {
            let mut lines = if meant.is_empty() { vec!["No task is open.".into()] } else { lines() };
            if from.is_none_or(|from| from.trigger.event.audience.is_internal()) {
                let problems = host.problems.all().into_iter().chain(outbox::troubles(host).await?);
                lines.extend(problems.map(|(part, problem)| format!("Trouble with {part}: {problem}")));
            }
            Ok(Ok(lines.join("\n")))
        }
        (_, []) => Ok(Err("I have no task here that this could mean.".into())),
        (verb, [task]) => match check(verb, actor, task) {
            Ok(()) => control(host, txn, verb, actor, task).await,
            Err(refusal) => Ok(Err(refusal)),
        },
        _ => Ok(Err(format!("Which one? Add its id.\n{}", lines().join("\n")))),
    }
}

/// The tasks of the order's thread, or else its author's own. `status` lists everybody's.
async fn implied(host: &Host, actor: &Actor, from: &Received, verb: Verb) -> Result<Vec<Task>> {
    let thread: Option<Thread> = host.db.get(&keys::thread(&from.thread)).await?;
    let mut tasks =
        records::tasks(&host.db, &thread.map(|thread| thread.subscribers).unwrap_or_default()).await?;
    if verb == Verb::Retry {
        return Ok(tasks.pop().into_iter().collect());
    }
    let is_followed = !tasks.is_empty();
    tasks.retain(|task| task.state.is_open());
    if tasks.is_empty() && (verb == Verb::Status || !is_followed) {
        for audience in from.lane().audiences() {
            tasks.extend(records::latest_tasks(&host.db, &keys::open_tasks(&audience), 200).await?);
        }
        tasks.retain(|task| verb == Verb::Status || task.mandate.requester == actor.name);
    }
    Ok(tasks)
}

/// A title comes from its lane's context, so it is shown only where all of that context could be.
fn status_line(task: &Task, from: Option<&Received>) -> String {
    let may_show = from.is_none_or(|from| from.lane().may_be_told(&task.brief.note_taint));
    format!("- {}, {}: {}", task.id, task.status(), if may_show { &task.brief.title } else { &task.request })
}

async fn control(host: &Host, txn: &mut Txn<'_>, verb: Verb, actor: &Actor, task: &Task) -> Result<Outcome> {
    let (mail, done) = match verb {
        Verb::Stop => (Mail::Stop { by: actor.clone() }, "Stopped"),
        Verb::Pause => (Mail::Pause, "Paused"),
        Verb::Resume => (Mail::Resume, "Resumed"),
        _ => return retry(host, txn, task).await,
    };
    txn.push(&keys::task_inbox(&task.id), &mail);
    Ok(Ok(match host.devices.stop_caveat(task).filter(|_| verb == Verb::Stop) {
        Some(caveat) => format!("{done} {}. {caveat}", task.id),
        None => format!("{done} {}.", task.id),
    }))
}

/// Puts a person's words to a task as if they stood in the thread that it answers in, so that they have
/// that thread's audience.
pub async fn write_to(
    host: &Host,
    txn: &mut Txn<'_>,
    actor: &Actor,
    task: &Task,
    text: &str,
) -> Result<Outcome> {
    if !task.state.is_open() {
        return Ok(Err(format!("{} has ended: {}.", task.id, task.state)));
    } else if task.is_hidden() {
        return Ok(Err(format!("{} works in silence, and answers nobody.", task.id)));
    }
    let Received { trigger: asked, thread, .. } = txn.require(&keys::trigger(task.asker())).await?;
    let id = derive_id("trg", &[&task.id, &random_hex()?]);
    let event = Event {
        key: id.clone(),
        kind: "message".into(),
        author: Author { id: actor.name.clone(), name: actor.name.clone(), human: true, own: false },
        text: text.into(),
        time: timestamp(txn.now).to_string(),
        addressed: true,
        data: serde_json::Value::Null,
        ..asked.event
    };
    let trigger =
        Trigger { id, source: asked.source, role: actor.role, person: Some(actor.name.clone()), event };
    let received = ingest::store(txn, trigger, thread);
    txn.append(&keys::posts(&received.thread), &received.id());
    ingest::send_on(host, txn, &received, Route::Tasks(vec![task.id.clone()])).await?;
    Ok(Ok(format!("Passed to {} as {}.", task.id, received.id())))
}

/// Of the task that retries this one.
pub fn retry_id(task: &str) -> String {
    derive_id("tsk", &[task])
}

/// Under the rights that its requester has now.
async fn retry(host: &Host, txn: &mut Txn<'_>, old: &Task) -> Result<Outcome> {
    let id = retry_id(&old.id);
    if txn.get_bytes(&keys::task(&id)).await?.is_some() {
        return Ok(Err(format!("{} was already retried as {id}.", old.id)));
    }
    let role = host.config.people.role(&old.mandate.requester).unwrap_or(Role::Outsider);
    tasks::retry(host, txn, &id, old, role).await?;
    Ok(Ok(format!("Retrying {} as {id}.", old.id)))
}

/// Starts a task for a trigger that has none, under the rights of whoever promotes it.
async fn promote(
    host: &Host,
    txn: &mut Txn<'_>,
    actor: &Actor,
    from: Option<&Received>,
    id: &str,
) -> Result<Outcome> {
    let received = txn.get::<Received>(&keys::trigger(id)).await?;
    let is_visible =
        |received: &Received| from.is_none_or(|from| from.lane().may_see(&received.trigger.event.audience));
    let Some(received) = received.filter(is_visible) else {
        return Ok(Err("There is no such trigger.".into()));
    };
    let story: Story = txn.require(&keys::story(id)).await?;
    let task = derive_id("tsk", &[id]);
    let brief = match story.steps.last().map(|step| &step.fate) {
        _ if txn.get_bytes(&keys::task(&task)).await?.is_some() => {
            return Ok(Err(format!("It is already {task}.")));
        }
        Some(Fate::Observed { brief }) => Brief { grounds: None, ..*brief.clone() },
        Some(
            Fate::Unaddressed { .. } | Fate::Ignored { .. } | Fate::Undecided { .. } | Fate::Dropped { .. },
        ) => {
            let event = &received.trigger.event;
            match reeve_core::router::choose_workspace(&host.devices.offers(), None, &received) {
                Ok(workspace) => Brief { title: gist(&event.text, 80), workspace, ..Brief::default() },
                Err(_) => {
                    return Ok(
                        Err("I cannot tell which workspace it is about. Ask me in its thread.".into()),
                    );
                }
            }
        }
        _ => return Ok(Err("It is being dealt with, or has been.".into())),
    };
    let mandate = Mandate {
        requester: actor.name.clone(),
        role: actor.role,
        intent: Intent::Explicit,
        ..received.mandate()
    };
    tasks::create(host, txn, &task, &received, mandate, brief).await?;
    Ok(Ok(format!("Started {task}.")))
}
