//! The enrolled devices, and the host's calls to them.

mod checkpoints;
mod enrolment;
pub mod local;

pub use enrolment::{invite, revoke, serve_link};

use crate::{
    config::Config,
    host::{lock, now, random},
    jobs::Held,
    keys,
};
use anyhow::Result;
use checkpoints::Checkpoints;
use reeve_core::router::Offer;
use reeve_daemon::link::{self, Dropped, KeyPair, Peer};
use reeve_protocol::{Answer, Call, Description, GrantStatus, Millis, Reply};
use reeve_store::{Db, Range};
use serde::{Deserialize, Serialize};
use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, Mutex},
    time::Duration,
};
use tokio::sync::watch;

/// For calls that a device answers from memory.
const PROMPT_ANSWER: Duration = Duration::from_secs(10);

#[derive(Clone, Serialize, Deserialize)]
pub struct Record {
    pub link: link::PublicKey,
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
    peer: Option<Peer>,
}

impl Known {
    pub fn is_online(&self) -> bool {
        self.peer.as_ref().is_some_and(|peer| !peer.is_closed())
    }
}

#[derive(Debug, thiserror::Error)]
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
    /// By link key.
    known: watch::Sender<BTreeMap<String, Known>>,
    /// The hash of the token that the local daemon was given.
    local_invitation: Mutex<Option<String>>,
    pub checkpoints: Checkpoints,
    /// By task. Holder keys are never stored: after a restart, each task is opened again.
    pub grants: Mutex<HashMap<String, Arc<tokio::sync::Mutex<Option<Held>>>>>,
    /// The request that each job is waiting for, by the job's queue.
    pub requests: Mutex<HashMap<String, String>>,
}

impl Devices {
    pub async fn load(config: &Config, db: &Db) -> Result<Self> {
        let key = link_key(db).await?;
        let mut records: Vec<Record> = db.values(Range::below(keys::DEVICES, usize::MAX)).await?;
        records.retain(|record| !record.local || config.policy.is_some());
        let known = records.into_iter().map(|record| (record.link.to_string(), Known { record, peer: None }));
        Ok(Self {
            key,
            known: watch::Sender::new(known.collect()),
            local_invitation: Mutex::default(),
            checkpoints: Checkpoints::load(db, config.data_dir.join("checkpoints")).await?,
            grants: Mutex::default(),
            requests: Mutex::default(),
        })
    }

    pub fn all(&self) -> Vec<Known> {
        self.known.borrow().values().cloned().collect()
    }

    /// Closes the link that it had, if any.
    fn set_offline(&self, record: Record) {
        self.known.send_modify(|all| {
            let earlier = all.insert(record.link.to_string(), Known { record, peer: None });
            earlier.and_then(|known| known.peer).inspect(Peer::close);
        });
    }

    pub fn offers(&self) -> Vec<Offer> {
        let all = self.known.borrow();
        let offers = all.values().filter(|known| !known.record.revoked).filter_map(|known| {
            Some(Offer { description: known.record.description.clone()?, online: known.is_online() })
        });
        offers.collect()
    }

    pub fn name_of(&self, device: &str) -> String {
        find(&self.known.borrow(), device).map_or(device, |known| &known.record.name).into()
    }

    /// One attempt.
    pub async fn call(&self, device: &str, call: &Call) -> Result<Reply, Unreached> {
        let (peer, key) = {
            let all = self.known.borrow();
            let known = find(&all, device).ok_or(Unreached::Gone)?;
            let key = known.record.description.as_ref().ok_or(Unreached::Gone)?.key;
            (known.peer.clone().ok_or(Unreached::Offline)?, key)
        };
        let reply = exchange(&peer, call).await?;
        self.checkpoints.keep(&key, &reply.checkpoint);
        Ok(reply)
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
        let _ = self.known.subscribe().wait_for(|all| find(all, device).is_none_or(Known::is_online)).await;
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

async fn exchange(peer: &Peer, call: &Call) -> Result<Reply, Unreached> {
    match peer.call(call.encode().into()).await {
        Ok(bytes) => Reply::decode(&bytes).map_err(|error| Unreached::Failed(error.to_string())),
        Err(Dropped::Link) => Err(Unreached::Offline),
        Err(error) => Err(Unreached::Failed(error.to_string())),
    }
}
