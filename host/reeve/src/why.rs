//! The story of an event, from its filter to its reply.

use crate::{
    api::views::{TriggerView, Why},
    host::Host,
    keys, records,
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
use reeve_store::Range;
use serde::de::IgnoredAny;

/// `id` is that of a trigger, or of what it led to. For a thread, its latest trigger is meant.
pub async fn tell(host: &Host, id: &str) -> Result<Option<Why>> {
    let db = &host.db;
    let trigger = match id.split_once('_') {
        Some(("tsk", _)) => host.task(id).await?.map(|task| task.mandate.trigger),
        Some(("out", _)) => db.get::<Outgoing>(&keys::message(id)).await?.map(|message| message.trigger),
        Some(("thr", _)) => {
            let posts: Vec<String> = db.values(Range::below(&keys::posts(id), 100).reversed()).await?;
            posts.into_iter().find(|post| post.starts_with("trg_"))
        }
        _ => Some(id.into()),
    };
    let Some(trigger) = trigger else { return Ok(None) };
    let Some(received) = db.get::<Received>(&keys::trigger(&trigger)).await? else { return Ok(None) };

    let before = story(host, &trigger).await?;
    let ids: Vec<String> = before.tasks().collect::<IndexSet<_>>().into_iter().map(Into::into).collect();
    let is_idle = is_idle(host, &received, &ids).await?;
    let story = story(host, &trigger).await?;
    let tasks = records::tasks(db, &ids).await?;

    let (mut grants, mut unpublished, mut messages) = (Vec::new(), Vec::new(), Vec::new());
    for Task { id, .. } in &tasks {
        grants.extend(host.devices.list_grants(Some(id)).await.into_iter().map(Into::into));
        unpublished.extend(db.get::<String>(&keys::unpublished(id)).await?);
    }
    for step in &story.steps {
        if let Fate::Replied { message } = &step.fate {
            messages.extend(db.get::<Outgoing>(&keys::message(message)).await?.map(Into::into));
        }
    }
    Ok(Some(Why {
        settled: is_idle && story == before,
        trigger: TriggerView::new(received, &story),
        tasks: tasks.into_iter().map(Into::into).collect(),
        grants,
        unpublished,
        messages,
    }))
}

async fn story(host: &Host, trigger: &str) -> Result<Story> {
    Ok(host.db.get(&keys::story(trigger)).await?.unwrap_or_default())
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
    let cards = host.db.peek::<Card>(&keys::lane_inbox(&received.lane().id()), usize::MAX).await?;
    Ok(cards.iter().all(|card| !triggers.contains(&card.value.trigger)))
}
