//! Letters between hosts, which pass through the store: no host connects to another.

use super::{ASK_AGAIN, Cluster};
use crate::{
    devices::Unreached,
    host::{Host, lock, now},
};
use anyhow::Result;
use reeve_protocol::Blob;
use reeve_runtime::Action;
use reeve_store::{Epoch, Error, mailbox};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::{
    collections::{BTreeSet, HashMap},
    sync::{
        Arc, Mutex,
        atomic::{AtomicU64, Ordering},
    },
};
use tokio::sync::oneshot;

const LETTERS_AT_ONCE: usize = 32;

type Outcome = Result<Blob, Unreached>;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Letter {
    /// For a device that is connected to the recipient.
    Call {
        from: Epoch,
        id: u64,
        link: String,
        call: Blob,
    },
    Answer {
        id: u64,
        outcome: Outcome,
    },
    /// For a channel that the recipient runs.
    Ask {
        channel: String,
        action: Action,
    },
}

/// This host's that have yet to be answered.
#[derive(Default)]
pub struct Calls {
    next_id: AtomicU64,
    waiting: Mutex<HashMap<u64, oneshot::Sender<Outcome>>>,
}

impl Cluster {
    /// False if that host is gone.
    async fn send(&self, to: Epoch, letter: &Letter) -> reeve_store::Result<bool> {
        loop {
            let mut txn = self.db.begin(now());
            let is_there = txn.send(self.epoch().ok_or(Error::Fenced)?, to, letter).await?;
            match txn.commit_changes().await {
                Err(Error::Conflict) => {}
                outcome => return outcome.map(|()| is_there),
            }
        }
    }

    /// It never returns if either host is evicted first.
    pub async fn relay(&self, via: Epoch, link: String, call: Vec<u8>) -> Result<Vec<u8>, Unreached> {
        let from = self.epoch().ok_or(Unreached::Offline)?;
        let (id, (answer, answered)) =
            (self.calls.next_id.fetch_add(1, Ordering::Relaxed), oneshot::channel());
        {
            let mut waiting = lock(&self.calls.waiting);
            waiting.retain(|_, answer| !answer.is_closed());
            waiting.insert(id, answer);
        }
        match self.send(via, &Letter::Call { from, id, link, call: Blob(call) }).await {
            Ok(true) => answered.await.unwrap_or(Err(Unreached::Offline)).map(|reply| reply.0),
            Ok(false) => Err(Unreached::Offline),
            Err(_) => {
                // If it landed after later calls, it could open a task that they had closed.
                while !matches!(self.db.recall_letters(from).await, Ok(()) | Err(Error::Fenced)) {
                    tokio::time::sleep(ASK_AGAIN).await;
                }
                Err(Unreached::Offline)
            }
        }
    }

    /// If nobody holds the lease, the channel's next `start` sees to all that it needs.
    pub async fn ask_holder(&self, lease: &str, channel: &str, action: Action) -> Result<()> {
        if let Some(holder) = self.db.holder(lease).await? {
            self.send(holder, &Letter::Ask { channel: channel.into(), action }).await?;
        }
        Ok(())
    }
}

pub async fn run(host: Arc<Host>) {
    let (mut changes, mut opened) = (host.db.watch(), BTreeSet::new());
    loop {
        let epoch = host.cluster.epoch().unwrap_or_default();
        // The pulse reports a store that fails.
        if collect(&host, epoch, &mut opened).await.is_ok_and(|count| count == LETTERS_AT_ONCE) {
            continue;
        }
        let folder = mailbox(epoch);
        let is_new = |key: &String| key.starts_with(&folder) && !opened.contains(key);
        let news =
            async { while changes.recv().await.is_ok_and(|change| !change.keys.iter().any(is_new)) {} };
        let _ = tokio::time::timeout(ASK_AGAIN, news).await;
    }
}

/// `opened` are the letters of the last collection, which may have failed to remove them.
async fn collect(host: &Arc<Host>, epoch: Epoch, opened: &mut BTreeSet<String>) -> Result<usize> {
    let (letters, mut txn) = (host.db.letters::<Value>(epoch, LETTERS_AT_ONCE).await?, host.begin());
    let earlier = std::mem::replace(opened, letters.iter().map(|letter| letter.key.clone()).collect());
    for letter in letters {
        txn.delete(&letter.key);
        // A later version may send kinds that this one does not know.
        if let (false, Ok(letter)) = (earlier.contains(&letter.key), serde_json::from_value(letter.value)) {
            open(host, letter);
        }
    }
    txn.commit_changes().await?;
    Ok(opened.len())
}

fn open(host: &Arc<Host>, letter: Letter) {
    match letter {
        Letter::Call { from, id, link, call } => {
            let host = host.clone();
            tokio::spawn(async move {
                let outcome = host.devices.call_here(&link, call.0).await.map(Blob);
                let answer = Letter::Answer { id, outcome };
                while host.cluster.send(from, &answer).await.is_err() {
                    tokio::time::sleep(ASK_AGAIN).await;
                }
            });
        }
        Letter::Answer { id, outcome } => {
            // The caller may have stopped waiting.
            let _ = lock(&host.cluster.calls.waiting).remove(&id).map(|caller| caller.send(outcome));
        }
        Letter::Ask { channel, action } => {
            host.channel(&channel).into_iter().for_each(|it| it.ask(action.clone()))
        }
    }
}
