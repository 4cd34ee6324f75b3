//! Typed records and optimistic transactions.

use crate::{Commit, Error, FORMAT, Range, Result, Store};
use serde::{Serialize, de::DeserializeOwned};
use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};
use tokio::sync::broadcast;

pub(crate) const FORMAT_KEY: &str = "format";
/// The format of a store while an import fills it.
pub(crate) const IMPORTING: &[u8] = b"importing";
/// A watcher that falls further behind than this many commits is told so.
const WATCHERS_BACKLOG: usize = 1024;

/// Hears the name of each queue that a commit touched.
pub type Waker = Box<dyn Fn(&str) + Send + Sync>;

pub struct Db {
    pub(crate) store: Arc<dyn Store>,
    /// Names this process in leases.
    pub(crate) holder: String,
    waker: Waker,
    last_order: AtomicU64,
    written: broadcast::Sender<Arc<[String]>>,
}

impl Db {
    /// Marks a new store with the format, and refuses one that has another.
    pub async fn open(store: Arc<dyn Store>, holder: String, waker: Waker) -> Result<Self> {
        let ours = FORMAT.to_string().into_bytes();
        match store.get(FORMAT_KEY).await? {
            Some(found) if found == ours => {}
            Some(found) if found == IMPORTING => return Err(Error::HalfImported),
            Some(found) => return Err(Error::Format { found: String::from_utf8_lossy(&found).into() }),
            None => {
                let checks = vec![(FORMAT_KEY.into(), None)];
                store.commit(Commit { checks, writes: vec![(FORMAT_KEY.into(), Some(ours))] }).await?;
            }
        }
        Ok(Self {
            store,
            holder,
            waker,
            last_order: AtomicU64::new(0),
            written: broadcast::Sender::new(WATCHERS_BACKLOG),
        })
    }

    /// The keys that each later commit of this process writes.
    pub fn watch(&self) -> broadcast::Receiver<Arc<[String]>> {
        self.written.subscribe()
    }

    pub async fn snapshot(&self) -> Result<Box<dyn crate::Snapshot>> {
        self.store.snapshot().await
    }

    /// `now` is in milliseconds since the Unix epoch.
    pub fn begin(&self, now: u64) -> Txn<'_> {
        Txn { db: self, now, read: BTreeMap::new(), written: BTreeMap::new(), woken: BTreeSet::new() }
    }

    pub async fn get<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        self.store.get(key).await?.map(|bytes| decode(key, &bytes)).transpose()
    }

    pub async fn get_bytes(&self, key: &str) -> Result<Option<Vec<u8>>> {
        self.store.get(key).await
    }

    /// See [`Store::scrub`].
    pub async fn scrub(&self) -> Result<()> {
        self.store.scrub().await
    }

    pub async fn scan_bytes(&self, range: Range) -> Result<Vec<(String, Vec<u8>)>> {
        self.store.scan(range).await
    }

    pub async fn scan<T: DeserializeOwned>(&self, range: Range) -> Result<Vec<(String, T)>> {
        let pairs = self.store.scan(range).await?.into_iter();
        pairs.map(|(key, bytes)| decode(&key, &bytes).map(|value| (key, value))).collect()
    }

    pub async fn values<T: DeserializeOwned>(&self, range: Range) -> Result<Vec<T>> {
        Ok(self.scan(range).await?.into_iter().map(|(_, value)| value).collect())
    }
}

/// Its commit fails with [`Error::Conflict`] if anything that it read has changed since.
pub struct Txn<'a> {
    pub(crate) db: &'a Db,
    pub now: u64,
    read: BTreeMap<String, Option<Vec<u8>>>,
    written: BTreeMap<String, Option<Vec<u8>>>,
    woken: BTreeSet<String>,
}

impl Txn<'_> {
    pub async fn get_bytes(&mut self, key: &str) -> Result<Option<Vec<u8>>> {
        if let Some(known) = self.written.get(key).or_else(|| self.read.get(key)) {
            return Ok(known.clone());
        }
        let value = self.db.store.get(key).await?;
        self.read.insert(key.into(), value.clone());
        Ok(value)
    }

    pub async fn get<T: DeserializeOwned>(&mut self, key: &str) -> Result<Option<T>> {
        self.get_bytes(key).await?.map(|bytes| decode(key, &bytes)).transpose()
    }

    /// For a record that another one refers to, so that its absence is damage.
    pub async fn require<T: DeserializeOwned>(&mut self, key: &str) -> Result<T> {
        self.get(key).await?.ok_or_else(|| Error::Damaged { key: key.into(), cause: "it is missing".into() })
    }

    pub fn put_bytes(&mut self, key: &str, bytes: Vec<u8>) {
        self.written.insert(key.into(), Some(bytes));
    }

    pub fn put(&mut self, key: &str, value: &impl Serialize) {
        self.put_bytes(key, serde_json::to_vec(value).expect("records are plain data with string keys"));
    }

    pub fn delete(&mut self, key: &str) {
        self.written.insert(key.into(), None);
    }

    /// Has the queue's consumer look again once this commits.
    pub fn wake(&mut self, queue: &str) {
        self.woken.insert(queue.into());
    }

    /// A number above all that this process gave before, and close to the time in microseconds.
    pub fn next_order(&self) -> u64 {
        self.db.last_order.fetch_max(self.now.saturating_mul(1000), Ordering::Relaxed);
        self.db.last_order.fetch_add(1, Ordering::Relaxed)
    }

    /// Commits, unless there is nothing to write.
    pub async fn commit_changes(mut self) -> Result<()> {
        self.drop_idle_writes();
        if self.written.is_empty() { Ok(()) } else { self.commit().await }
    }

    /// Once this returns, what was read is durable too.
    pub async fn commit(mut self) -> Result<()> {
        self.drop_idle_writes();
        let is_watched = self.db.written.receiver_count() > 0;
        let keys: Option<Arc<[String]>> = is_watched.then(|| self.written.keys().cloned().collect());
        let (checks, writes) = (self.read.into_iter().collect(), self.written.into_iter().collect());
        self.db.store.commit(Commit { checks, writes }).await?;
        self.woken.iter().for_each(|queue| (self.db.waker)(queue));
        keys.into_iter().for_each(|keys| drop(self.db.written.send(keys)));
        Ok(())
    }

    fn drop_idle_writes(&mut self) {
        self.written.retain(|key, value| self.read.get(key) != Some(value));
    }
}

pub fn decode<T: DeserializeOwned>(key: &str, bytes: &[u8]) -> Result<T> {
    serde_json::from_slice(bytes)
        .map_err(|error| Error::Damaged { key: key.into(), cause: error.to_string() })
}
