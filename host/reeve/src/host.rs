//! What the drivers share. Nothing here is state that a restart would miss.

use crate::{
    channels::Channel, cluster::Cluster, config::Config, devices::Devices, keys, models::Models,
    plugins::Plugins, scheduler::Consumers, watchdog::Watchdog,
};
use reeve_core::{slots::Slots, task::Task};
use reeve_protocol::Millis;
use reeve_store::{Db, Txn};
use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, atomic::AtomicBool},
};
use tokio::sync::mpsc::UnboundedSender;
use tokio_util::sync::CancellationToken;
use url::Url;

pub struct Host {
    /// As it was at the start. The plugins follow the file.
    pub config: Arc<Config>,
    pub db: Arc<Db>,
    pub cluster: Arc<Cluster>,
    /// Replaced whole when a component is swapped. A call in flight keeps the one that it began with.
    pub plugins: Mutex<Arc<Plugins>>,
    /// Held while the next snapshot is made.
    pub swapping: Arc<tokio::sync::Mutex<()>>,
    pub models: Models,
    pub devices: Devices,
    pub slots: Mutex<Slots>,
    pub allowances: crate::pressure::Allowances,
    pub problems: Problems,
    pub consumers: Consumers,
    pub watchdog: Watchdog,
    /// Held for a commit to the budgets.
    pub ledger: tokio::sync::Mutex<()>,
    pub memory: crate::memory::Memory,
    /// Takes the name of a queue whose consumer should look again.
    pub wakes: UnboundedSender<String>,
    pub telemetry: crate::telemetry::Telemetry,
    /// How a process on this machine reaches it, once it listens.
    pub url: OnceLock<Url>,
    pub ready: AtomicBool,
    pub ending: CancellationToken,
}

impl Host {
    pub fn begin(&self) -> Txn<'_> {
        self.db.begin(now())
    }

    /// Where browsers reach it.
    pub fn public_url(&self) -> Url {
        let known = self.config.public_url.as_ref().or(self.url.get());
        known.expect("only a host that listens is asked").clone()
    }

    pub fn plugins(&self) -> Arc<Plugins> {
        lock(&self.plugins).clone()
    }

    pub fn channel(&self, name: &str) -> Option<Arc<Channel>> {
        self.plugins().channels.get(name).cloned()
    }

    pub fn wake(&self, queue: String) {
        // The scheduler is gone only when the process is ending.
        let _ = self.wakes.send(queue);
    }

    /// Or a place in line.
    pub fn give_up_slot(&self, task: &str) {
        let next = lock(&self.slots).leave(task);
        next.into_iter().for_each(|next| self.wake(keys::task_inbox(&next)));
    }

    pub async fn task(&self, id: &str) -> reeve_store::Result<Option<Task>> {
        self.db.get(&keys::task(id)).await
    }
}

/// What is wrong right now, by part. `reeve status` shows it.
#[derive(Default)]
pub struct Problems(Mutex<BTreeMap<String, String>>);

impl Problems {
    pub fn set(&self, part: &str, problem: impl ToString) {
        let problem = problem.to_string();
        if lock(&self.0).insert(part.into(), problem.clone()).as_ref() != Some(&problem) {
            tracing::warn!("{part}: {}", reeve_protocol::visible(&problem));
        }
    }

    pub fn clear(&self, part: &str) {
        if lock(&self.0).remove(part).is_some() {
            tracing::info!("{part}: working again");
        }
    }

    pub fn get(&self, part: &str) -> Option<String> {
        lock(&self.0).get(part).cloned()
    }

    pub fn all(&self) -> BTreeMap<String, String> {
        lock(&self.0).clone()
    }
}

pub fn now() -> Millis {
    #[cfg(test)]
    if crate::simulation::is_running() {
        return crate::simulation::now();
    }
    jiff::Timestamp::now().as_millisecond().unsigned_abs() + crate::memory::simulation::skipped()
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn random<const N: usize>() -> anyhow::Result<[u8; N]> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes)
        .map_err(|error| anyhow::anyhow!("the system gave no random bytes: {error}"))?;
    Ok(bytes)
}

pub fn random_hex() -> anyhow::Result<String> {
    Ok(data_encoding::HEXLOWER.encode(&random::<16>()?))
}
