//! The story of an event, with the parts that have gone to the archive.

use super::{archive, archiving::replies};
use crate::{
    api::views::{TriggerView, Why},
    host::Host,
    keys,
};
use anyhow::Result;
use reeve_core::{outgoing::Outgoing, story::Story, task::Task, thread::Received};
use reeve_store::{Db, Range};

/// The trigger that a record came of. For a thread, its latest.
pub async fn trigger_of(db: &Db, id: &str) -> Result<Option<String>> {
    Ok(match id.split_once('_') {
        Some(("tsk", _)) => archive::get::<Task>(db, &keys::task(id)).await?.map(|task| task.mandate.trigger),
        Some(("out", _)) => {
            archive::get::<Outgoing>(db, &keys::message(id)).await?.map(|message| message.trigger)
        }
        Some(("thr", _)) => {
            let posts: Vec<String> = db.values(Range::below(&keys::posts(id), 100).reversed()).await?;
            posts.into_iter().find(|post| post.starts_with("trg_"))
        }
        _ => Some(id.into()),
    })
}

pub async fn tell(host: &Host, id: &str) -> Result<Option<Why>> {
    let db = &host.db;
    let Some(trigger) = trigger_of(db, id).await? else { return Ok(None) };
    let story: Story = archive::get(db, &keys::story(&trigger)).await?.unwrap_or_default();
    let mut why = match crate::why::tell(host, &trigger).await? {
        Some(recent) => recent,
        None => {
            let Some(received) = archive::get::<Received>(db, &keys::trigger(&trigger)).await? else {
                return Ok(None);
            };
            let (tasks, grants, unpublished, mut messages): (_, _, _, Vec<_>) = Default::default();
            for id in replies(&story) {
                messages.extend(archive::get::<Outgoing>(db, &keys::message(id)).await?.map(Into::into));
            }
            Why {
                trigger: TriggerView::new(received, &story),
                tasks,
                grants,
                unpublished,
                messages,
                settled: true,
            }
        }
    };
    for id in story.tasks() {
        if why.tasks.iter().all(|task| task.id != id) {
            why.tasks.extend(archive::get::<Task>(db, &keys::task(id)).await?.map(Into::into));
            why.unpublished.extend(archive::get::<String>(db, &keys::unpublished(id)).await?);
        }
    }
    Ok(Some(why))
}
