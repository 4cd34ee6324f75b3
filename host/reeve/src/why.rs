//! The story of an event, from its filter to its reply, whether its parts are recent or archived.

use crate::{
    access::Viewer,
    api::views::{TaskView, TriggerView, Why},
    host::Host,
    keys,
    memory::{archive, archiving::replies, posts},
};
use anyhow::Result;
use indexmap::IndexSet;
use reeve_core::{
    outgoing::Outgoing,
    router::Card,
    story::{Fate, Story},
    task::{State, Task},
    thread::Received,
};
use reeve_store::Db;
use serde::de::IgnoredAny;

/// The trigger that a record came of. For a thread, its latest.
pub async fn trigger_of(db: &Db, id: &str) -> Result<Option<String>> {
    Ok(match id.split_once('_') {
        Some(("tsk", _)) => archive::get::<Task>(db, &keys::task(id)).await?.map(|task| task.mandate.trigger),
        Some(("out", _)) => {
            archive::get::<Outgoing>(db, &keys::message(id)).await?.map(|message| message.trigger)
        }
        Some(("thr", _)) => {
            posts::latest(db, id, 100).await?.into_iter().find(|post| post.starts_with("trg_"))
        }
        _ => Some(id.into()),
    })
}

/// `id` is that of a trigger, or of what it led to.
pub async fn tell(host: &Host, viewer: &Viewer, id: &str) -> Result<Option<Why>> {
    let db = &host.db;
    let Some(trigger) = trigger_of(db, id).await? else { return Ok(None) };
    let received = archive::get::<Received>(db, &keys::trigger(&trigger)).await?;
    let Some(received) = received.filter(|received| viewer.sees_trigger(received)) else { return Ok(None) };

    let before = story(host, &trigger).await?;
    let ids: Vec<String> = before.tasks().collect::<IndexSet<_>>().into_iter().map(Into::into).collect();
    let is_idle = is_idle(host, &received, &ids).await?;
    let story = story(host, &trigger).await?;

    let (mut tasks, mut grants, mut unpublished, mut messages): (Vec<_>, Vec<_>, Vec<_>, Vec<_>) =
        Default::default();
    for id in &ids {
        let task = archive::get::<Task>(db, &keys::task(id)).await?;
        let Some(task) = task.and_then(|task| TaskView::of(task, viewer)) else { continue };
        tasks.push(task);
        grants.extend(host.devices.list_grants(Some(id)).await.into_iter().map(Into::into));
        unpublished.extend(archive::get::<String>(db, &keys::unpublished(id)).await?);
    }
    for id in replies(&story) {
        let message = archive::get::<Outgoing>(db, &keys::message(id)).await?;
        let is_seen = |message: &Outgoing| viewer.sees(&message.audience, &received.requester());
        messages.extend(message.filter(is_seen).map(Into::into));
    }
    let is_deferred = story.steps.last().is_some_and(|step| matches!(step.fate, Fate::Deferred { .. }));
    let settled = is_idle && story == before && !is_deferred;
    Ok(Some(Why {
        trigger: TriggerView::new(received, &story),
        tasks,
        grants,
        unpublished,
        messages,
        settled,
    }))
}

async fn story(host: &Host, trigger: &str) -> Result<Story> {
    Ok(archive::get(&host.db, &keys::story(trigger)).await?.unwrap_or_default())
}

/// Looks in the order in which work moves, so that it cannot slip past between two reads.
async fn is_idle(host: &Host, received: &Received, tasks: &[String]) -> Result<bool> {
    if !host.db.peek::<IgnoredAny>(&crate::watchdog::consulting::queue(received.id()), 1).await?.is_empty() {
        return Ok(false);
    }
    let mut triggers = vec![received.id().to_owned()];
    for id in tasks {
        if !host.db.peek::<IgnoredAny>(&keys::task_inbox(id), 1).await?.is_empty() {
            return Ok(false);
        }
        let Some(task) = host.task(id).await? else { continue };
        if matches!(task.state, State::Queued | State::Working) {
            return Ok(false);
        }
        // A task answers a follow-up under the message that first asked in its thread.
        triggers.push(task.mandate.trigger);
    }
    let mut cards = host.db.peek::<Card>(&keys::lane_inbox(&received.lane().id()), usize::MAX).await?;
    let lane_now = crate::places::refresh(host, received.clone()).await?.lane();
    if lane_now != received.lane() {
        cards.extend(host.db.peek::<Card>(&keys::lane_inbox(&lane_now.id()), usize::MAX).await?);
    }
    Ok(cards.iter().all(|card| !triggers.contains(&card.value.trigger)))
}
