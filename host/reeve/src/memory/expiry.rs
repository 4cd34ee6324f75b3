//! Deletes what has outlived its retention, and whatever only pointed to it.

use super::{
    Walk, archive::Segment, before, begin, days_ago, index, intact, last_part, notes, order_of, pointers,
    posts,
};
use crate::{
    approvals::Approval,
    host::{Host, now},
    keys,
};
use anyhow::Result;
use reeve_core::{
    memory::{Summary, links::Links, note::Note},
    router::Context,
    thread::Thread,
};
use reeve_protocol::Millis;
use reeve_store::{Db, Range, Txn};
use serde::Deserialize;

/// Deletes each record in a range for which the test holds. The test may add to the same commit.
macro_rules! sweep {
    ($host:expr, $range:expr, |$txn:pat_param, $key:pat_param, $value:ident: $kind:ty| $is_over:expr) => {{
        let mut walk = Walk($range);
        while let Some(page) = walk.next::<$kind>(&$host.db).await? {
            let mut txn = begin($host).await;
            for (key, $value) in page {
                let ($txn, $key) = (&mut txn, &key);
                if $is_over {
                    txn.delete(&key);
                }
            }
            txn.commit_changes().await?;
        }
    }};
}

#[derive(Deserialize)]
struct Expiring {
    expires: Millis,
}

pub async fn run(host: &Host) -> Result<()> {
    segments(host).await?;
    threads(host).await?;
    summaries_and_notes(host).await?;
    index::expire(host).await?;
    contexts(host, days_ago(host.config.memory.recent_days)).await?;
    leftovers(host).await
}

type KeyOf = fn(&str) -> String;

fn all(key: KeyOf) -> Range {
    Range::below(&keys::folder(key), super::PAGE)
}

async fn is_missing(db: &Db, key: &str) -> Result<bool> {
    Ok(db.get_bytes(key).await?.is_none())
}

/// With a trigger's pointer goes the knowledge that its event has been seen.
async fn segments(host: &Host) -> Result<()> {
    let mut walk =
        Walk(Range { limit: 1, ..before(keys::ARCHIVE, days_ago(host.config.memory.archive_days)) });
    while let Some((key, bytes)) = walk.bytes(&host.db).await?.and_then(|mut page| page.pop()) {
        let segment = intact(Segment::unpack(&key, &bytes).map(Some))?.unwrap_or_default();
        let mut txn = begin(host).await;
        for id in &segment.ids {
            pointers::clear(&mut txn, id, order_of(&key)).await?;
        }
        let until = Segment::end_of_posts(order_of(&key) / 1000);
        for thread in &segment.threads {
            posts::remove(&host.db, &mut txn, thread, until, |id| segment.ids.contains(id)).await?;
            txn.put(&keys::emptied(thread), &None::<Thread>);
        }
        txn.delete(&key);
        txn.commit().await?;
    }
    Ok(())
}

/// An ingest that leaves a thread unchanged does not conflict with its deletion. So a thread is first set
/// aside, which makes later ingests write it anew, and is put back if an earlier one has slipped in.
pub async fn threads(host: &Host) -> Result<()> {
    sweep!(host, all(keys::emptied), |txn, key, aside: Option<Thread>| {
        let record = keys::thread(last_part(key));
        match intact(host.db.get::<Thread>(&record).await)? {
            _ if aside.is_some() => false,
            Some(thread) if is_unused(host, &thread).await? => {
                let thread: Option<Thread> = txn.get(&record).await?;
                txn.put(key, &thread);
                txn.delete(&record);
                false
            }
            _ => true,
        }
    });
    let mut dropped_in = Vec::new();
    if !host.db.scan_bytes(all(keys::emptied)).await?.is_empty() {
        dropped_in = index::threads_of_unindexed(host).await?;
    }
    sweep!(host, all(keys::emptied), |txn, _, aside: Option<Thread>| {
        if let Some(thread) = aside {
            if is_unused(host, &thread).await? && !dropped_in.contains(&thread.id) {
                txn.delete(&keys::dropped_in(&thread.id));
            } else if txn.get_bytes(&keys::thread(&thread.id)).await?.is_none() {
                txn.put(&keys::thread(&thread.id), &thread);
            }
        }
        true
    });
    Ok(())
}

async fn is_unused(host: &Host, thread: &Thread) -> Result<bool> {
    let db = &host.db;
    if !posts::latest(db, &thread.id, 1).await?.is_empty() {
        return Ok(false);
    }
    // A dropped trigger is not among the posts, and can still be promoted.
    let dropped: Option<String> = db.get(&keys::dropped_in(&thread.id)).await?;
    for key in thread.subscribers.iter().map(|id| keys::task(id)).chain(dropped.map(|id| keys::trigger(&id)))
    {
        if !is_missing(db, &key).await? {
            return Ok(false);
        }
    }
    Ok(true)
}

async fn summaries_and_notes(host: &Host) -> Result<()> {
    let retention = &host.config.memory;
    let cutoff = days_ago(retention.summary_days);
    // A summary is written when its task stops being recent.
    let written = before(keys::SUMMARY_LOG, days_ago(retention.summary_days - retention.recent_days));
    sweep!(host, written, |txn, _, id: String| {
        let summary: Option<Summary> = intact(txn.get(&keys::summary(&id)).await)?;
        let is_over = summary.is_none_or(|summary| summary.document.at < cutoff);
        if is_over {
            txn.delete(&keys::summary(&id));
        }
        is_over
    });
    let (replaced, current) = (days_ago(retention.archive_days), retention.note_days.map_or(0, days_ago));
    sweep!(host, before(keys::NOTE_LOG, replaced.max(current)), |txn, _, id: String| {
        let note: Option<Note> = intact(host.db.get(&keys::note(&id)).await)?;
        if let Some(note) =
            note.filter(|note| note.at < current || note.replaced_by.is_some() && note.at < replaced)
        {
            notes::delete(txn, &note);
        }
        false
    });
    index::refresh_notes(host).await
}

/// Drops each context that began before `cutoff`. A turn that is under way starts again.
pub async fn contexts(host: &Host, cutoff: Millis) -> Result<()> {
    sweep!(host, all(keys::context), |txn, key, context: Context| {
        let (lane, is_over) = (last_part(key), context.since < cutoff);
        if is_over {
            let messages = txn.get::<Context>(key).await?.map_or(0, |context| context.messages);
            (0..messages).for_each(|index| txn.delete(&keys::nth(&keys::transcript(lane), index)));
        }
        is_over
    });
    Ok(())
}

pub async fn leftovers(host: &Host) -> Result<()> {
    let (db, cutoff) = (&host.db, days_ago(host.config.memory.recent_days));
    let lists: [(_, KeyOf); 3] =
        [(keys::MESSAGE_LOG, keys::message), (keys::PARKED, keys::message), (keys::ENDED_LOG, keys::task)];
    for (log, record) in lists {
        sweep!(host, before(log, cutoff), |_, _, id: String| is_missing(db, &record(&id)).await?);
    }
    sweep!(host, before(keys::SKIPPED_LOG, cutoff), |_, _, _entry: serde::de::IgnoredAny| true);
    sweep!(host, all(keys::invitation), |_, _, invitation: Expiring| invitation.expires < now());
    sweep!(host, all(keys::approval), |txn, _, approval: Approval| {
        let is_over = is_missing(db, &keys::task(&approval.task)).await?;
        if is_over {
            txn.delete(&format!("{}/{}", keys::UNANSWERED_APPROVALS, approval.id));
        }
        is_over
    });
    sweep!(host, all(keys::links), |txn, key, links: Links| has_faded(links, txn) && {
        txn.get(key).await?.is_none_or(|links| has_faded(links, txn))
    });
    Ok(())
}

fn has_faded(mut links: Links, txn: &Txn<'_>) -> bool {
    links.fade(txn.now);
    links.is_empty()
}
