//! Reads and writes that several drivers share.

use crate::keys;
use reeve_core::{
    router::{Ask, Card},
    story::{Fate, Step, Story},
    task::Task,
    text::{PAGE_BYTES, pieces},
    thread::Received,
    transcript::Message,
};
use reeve_protocol::{Audience, Taint};
use reeve_store::{Db, Range, Result, Txn};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

/// A tool's result that was too long for a context. Its text is in pages.
#[derive(Serialize, Deserialize)]
pub struct Spilled {
    pub task: String,
    pub audience: Audience,
    pub taint: Taint,
    pub pages: usize,
}

pub async fn add_fate(txn: &mut Txn<'_>, trigger: &str, fate: Fate) -> Result<Story> {
    let mut story: Story = txn.get(&keys::story(trigger)).await?.unwrap_or_default();
    story.steps.push(Step { at: txn.now, fate });
    txn.put(&keys::story(trigger), &story);
    Ok(story)
}

pub fn push_card(txn: &mut Txn<'_>, received: &Received, ask: Ask) {
    txn.push(&keys::lane_inbox(&received.lane().id()), &Card::new(received, ask));
}

/// Returns how many pages it took.
pub fn spill(txn: &mut Txn<'_>, id: &str, text: &str) -> usize {
    let pages = pieces(text, PAGE_BYTES);
    for (number, page) in (1..).zip(&pages) {
        txn.put(&keys::nth(&keys::pages(id), number), page);
    }
    pages.len()
}

pub async fn transcript(db: &Db, owner: &str, indexes: std::ops::Range<u64>) -> Result<Vec<Message>> {
    let folder = keys::transcript(owner);
    let (from, until) = (keys::nth(&folder, indexes.start), keys::nth(&folder, indexes.end));
    db.values(Range { from, until, limit: usize::MAX, reverse: false }).await
}

/// The records whose ids are in an index.
pub async fn indexed<T: DeserializeOwned>(db: &Db, index: Range, key: fn(&str) -> String) -> Result<Vec<T>> {
    let mut records = Vec::new();
    for id in db.values::<String>(index).await? {
        records.extend(db.get(&key(&id)).await?);
    }
    Ok(records)
}

/// The newest first.
pub async fn latest_tasks(db: &Db, index: &str, limit: usize) -> Result<Vec<Task>> {
    indexed(db, Range::below(index, limit).reversed(), keys::task).await
}

/// Read outside any transaction, so that a busy task does not make its reader's commit conflict.
pub async fn tasks(db: &Db, ids: &[String]) -> Result<Vec<Task>> {
    let mut tasks = Vec::new();
    for id in ids {
        tasks.extend(db.get(&keys::task(id)).await?);
    }
    Ok(tasks)
}
