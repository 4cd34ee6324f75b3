//! The enrolled devices, and the host's calls to them.

mod checkpoints;
mod enrolment;
mod link;
pub mod local;

#[cfg(test)]
pub use enrolment::keep_link;
pub use enrolment::{invite, revoke, serve_link};
pub use link::Link;

use crate::{
    cluster::Cluster,
    config::Config,
    host::{lock, now, random},
    jobs::Held,
    keys,
};
use anyhow::Result;
use checkpoints::Checkpoints;
use reeve_core::{router::Offer, task::Task};
use reeve_daemon::link::{KeyPair, PublicKey};
use reeve_protocol::{Answer, Call, Description, GrantStatus, Millis, Reply, WorkspaceOffer};
use reeve_store::{Db, Epoch, Range};
use serde::{Deserialize, Serialize};
use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, Mutex},
    time::Duration,
};
use tokio::sync::Notify;

/// For calls that a device answers from memory.
const PROMPT_ANSWER: Duration = Duration::from_secs(10);
/// Before a relayed call that found no link is made again. Word of links travels with the pulses.
const STALE_ROUTE: Duration = Duration::from_millis(500);

#[derive(Clone, Serialize, Deserialize)]
pub struct Record {
    pub link: PublicKey,
    pub name: String,
    /// The daemon that `reeve up` starts.
    pub local: bool,
    pub enrolled: Millis,
    pub revoked: bool,
    /// The latest, so that work can be placed on a device that sleeps. Its key never changes.
    pub description: Option<Description>,
}

impl Record {
    pub fn id(&self) -> Option<&str> {
        self.description.as_ref().map(|description| description.device.as_str())
    }
}

#[derive(Clone)]
pub struct Known {
    pub record: Record,
    /// To this host, and since when.
    link: Option<(Arc<dyn Link>, Millis)>,
    /// Another host that it is connected to.
    via: Option<Epoch>,
}

impl Known {
    fn offline(record: Record) -> Self {
        Self { record, link: None, via: None }
    }

    fn open_link(&self) -> Option<&(Arc<dyn Link>, Millis)> {
        self.link.as_ref().filter(|(link, _)| !link.is_closed())
    }

    fn hang_up(&self) {
        self.link.iter().for_each(|(link, _)| link.close());
    }

    pub fn is_online(&self) -> bool {
        self.open_link().is_some() || self.via.is_some()
    }
}

#[derive(Debug, thiserror::Error, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Unreached {
    #[error("it is not connected")]
    Offline,
    #[error("it is no longer enrolled")]
    Gone,
    #[error("{0}")]
    Failed(String),
}

pub struct Devices {
    key: KeyPair,
    db: Arc<Db>,
    cluster: Arc<Cluster>,
    /// By link key.
    known: Mutex<BTreeMap<String, Known>>,
    changed: Notify,
    /// The hash of the token that the local daemon was given.
    local_invitation: Mutex<Option<String>>,
    pub checkpoints: Checkpoints,
    /// By task. Holder keys are never stored: after a restart, each task is opened again.
    pub grants: Mutex<HashMap<String, Arc<tokio::sync::Mutex<Option<Held>>>>>,
    /// The request that each job is waiting for, by the job's queue.
    pub requests: Mutex<BTreeMap<String, String>>,
}

impl Devices {
    pub async fn load(config: &Config, db: &Arc<Db>, cluster: &Arc<Cluster>) -> Result<Self> {
        let key = link_key(db).await?;
        let mut records: Vec<Record> = db.values(Range::below(keys::DEVICES, usize::MAX)).await?;
        records.retain(|record| !record.local || config.policy.is_some() || db.is_shared());
        let known = records.into_iter().map(|record| (record.link.to_string(), Known::offline(record)));
        Ok(Self {
            key,
            db: db.clone(),
            cluster: cluster.clone(),
            known: Mutex::new(known.collect()),
            changed: Notify::new(),
            local_invitation: Mutex::default(),
            checkpoints: Checkpoints::load(db, config.data_dir.join("checkpoints")).await?,
            grants: Mutex::default(),
            requests: Mutex::default(),
        })
    }

    /// Learns what other hosts have enrolled, revoked and linked.
    pub async fn refresh(&self) -> Result<()> {
        let records: Vec<Record> = self.db.values(Range::below(keys::DEVICES, usize::MAX)).await?;
        let others = self.cluster.others();
        self.change(|all| {
            for record in records {
                let key = record.link.to_string();
                // An earlier link may be dead, and not yet given up.
                let latest =
                    others.iter().filter_map(|(epoch, note)| Some((*note.links.get(&key)?, *epoch))).max();
                let known = all.entry(key).or_insert_with(|| Known::offline(record.clone()));
                // This host may have written the record since it was read.
                let age = |record: &Record| (record.enrolled, record.revoked, record.description.is_some());
                if age(&record) >= age(&known.record) || record.enrolled != known.record.enrolled {
                    known.record = record;
                }
                known.via = latest.filter(|_| !known.record.revoked).map(|(_, epoch)| epoch);
                if known.record.revoked {
                    known.hang_up();
                }
            }
        });
        self.checkpoints.catch_up(&self.db).await
    }

    fn change(&self, edit: impl FnOnce(&mut BTreeMap<String, Known>)) {
        edit(&mut lock(&self.known));
        self.changed.notify_waiters();
    }

    async fn until(&self, holds: impl Fn(&BTreeMap<String, Known>) -> bool) {
        loop {
            let changed = self.changed.notified();
            if holds(&lock(&self.known)) {
                return;
            }
            changed.await;
        }
    }

    pub fn all(&self) -> Vec<Known> {
        lock(&self.known).values().cloned().collect()
    }

    /// The keys of those that are connected to this host, each with since when.
    pub fn links(&self) -> BTreeMap<String, Millis> {
        lock(&self.known)
            .iter()
            .filter_map(|(key, known)| Some((key.clone(), known.open_link()?.1)))
            .collect()
    }

    /// So that they dial another host. A local daemon has no other, and ends with this one.
    pub fn hang_up(&self) {
        lock(&self.known).values().filter(|known| !known.record.local).for_each(Known::hang_up);
    }

    /// Closes the link that it had, if any.
    fn set_offline(&self, record: Record) {
        self.change(|all| {
            all.insert(record.link.to_string(), Known::offline(record)).iter().for_each(Known::hang_up)
        });
    }

    pub fn offers(&self) -> Vec<Offer> {
        let all = lock(&self.known);
        let offers = all.values().filter(|known| !known.record.revoked).filter_map(|known| {
            Some(Offer { description: known.record.description.clone()?, online: known.is_online() })
        });
        offers.collect()
    }

    /// The task's workspace, as its device describes it.
    pub fn workspace_of(&self, task: &Task) -> Option<WorkspaceOffer> {
        let all = lock(&self.known);
        let description = find(&all, task.device.as_ref()?)?.record.description.as_ref()?;
        description
            .workspaces
            .iter()
            .find(|offer| Some(&offer.name) == task.brief.workspace.as_ref())
            .cloned()
    }

    /// The id of the daemon that this host has started, while it is connected.
    pub fn own(&self) -> Option<String> {
        let all = lock(&self.known);
        all.values()
            .find(|known| known.record.local && known.open_link().is_some())?
            .record
            .id()
            .map(Into::into)
    }

    pub fn name_of(&self, device: &str) -> String {
        find(&lock(&self.known), device).map_or(device, |known| &known.record.name).into()
    }

    /// One attempt.
    pub async fn call(&self, device: &str, call: &Call) -> Result<Reply, Unreached> {
        let look = || {
            let all = lock(&self.known);
            let known = find(&all, device)?;
            let via = known.via.filter(|_| known.open_link().is_none());
            Some((known.record.link.to_string(), known.record.description.as_ref()?.key, via))
        };
        // Another host may have enrolled it a moment ago.
        if self.db.is_shared() && look().is_none() && self.refresh().await.is_err() {
            return offline_for_now().await;
        }
        let (link, key, via) = look().ok_or(Unreached::Gone)?;
        let call = call.encode(self.cluster.caller());
        let reply = match via {
            Some(via) => self.relay(via, &link, call).await?,
            None => self.call_here(&link, call).await?,
        };
        let reply = decode(&reply)?;
        self.checkpoints.keep(&key, &reply.checkpoint);
        Ok(reply)
    }

    /// Over this host's own link.
    pub async fn call_here(&self, link: &str, call: Vec<u8>) -> Result<Vec<u8>, Unreached> {
        let open = lock(&self.known).get(link).and_then(|known| known.open_link().cloned());
        open.ok_or(Unreached::Offline)?.0.call(call).await
    }

    async fn relay(&self, via: Epoch, link: &str, call: Vec<u8>) -> Result<Vec<u8>, Unreached> {
        let epoch = self.cluster.epoch();
        let has_moved = |all: &BTreeMap<String, Known>| {
            all.get(link).is_none_or(|known| known.via != Some(via)) || self.cluster.epoch() != epoch
        };
        tokio::select! {
            biased;
            relayed = self.cluster.relay(via, link.into(), call) => match relayed {
                Err(Unreached::Offline) => offline_for_now().await,
                relayed => relayed,
            },
            () = self.until(has_moved) => Err(Unreached::Offline),
        }
    }

    /// For a person who is waiting. A refusal is an error.
    pub async fn ask(&self, device: &str, call: &Call) -> Result<Answer, Unreached> {
        match tokio::time::timeout(PROMPT_ANSWER, self.call(device, call)).await {
            Err(_) => Err(Unreached::Offline),
            Ok(reply) => match reply?.answer {
                Answer::Refused(reason) => Err(Unreached::Failed(reason)),
                answer => Ok(answer),
            },
        }
    }

    /// Returns once the device is connected, or gone.
    pub async fn wait_for(&self, device: &str) {
        self.until(|all| find(all, device).is_none_or(Known::is_online)).await;
    }

    /// Those of open tasks, or the one that `id` names, each with its device. Only connected devices answer.
    pub async fn list_grants(&self, id: Option<&str>) -> Vec<(String, GrantStatus)> {
        let call = Call::Grants { id: id.map(Into::into) };
        let asked = self.offers().into_iter().map(async |Offer { description, .. }| {
            let Ok(Answer::Grants(grants)) = self.ask(&description.device, &call).await else {
                return Vec::new();
            };
            grants.into_iter().map(|grant| (description.device.clone(), grant)).collect()
        });
        futures_util::future::join_all(asked).await.concat()
    }

    pub fn request_of(&self, queue: &str) -> Option<String> {
        lock(&self.requests).get(queue).cloned()
    }
}

/// Devices know the host by it. It is in the store, so that a restored or added host has it too.
async fn link_key(db: &Db) -> Result<KeyPair> {
    loop {
        let mut txn = db.begin(now());
        if let Some(secret) = txn.get(keys::LINK_KEY).await? {
            return Ok(KeyPair::from_secret(secret)?);
        }
        txn.put(keys::LINK_KEY, &random::<32>()?);
        txn.commit()
            .await
            .or_else(|error| matches!(error, reeve_store::Error::Conflict).then_some(()).ok_or(error))?;
    }
}

fn find<'a>(all: &'a BTreeMap<String, Known>, device: &str) -> Option<&'a Known> {
    all.values().find(|known| !known.record.revoked && known.record.id() == Some(device))
}

async fn offline_for_now<T>() -> Result<T, Unreached> {
    tokio::time::sleep(STALE_ROUTE).await;
    Err(Unreached::Offline)
}

fn decode(reply: &[u8]) -> Result<Reply, Unreached> {
    Reply::decode(reply).map_err(|error| Unreached::Failed(error.to_string()))
}
