mod backups;
mod rewrites;

use async_trait::async_trait;
use reeve_store::{Commit, Db, Error, Range, Result, SledStore, Store};
use std::{
    path::Path,
    sync::{Arc, Mutex},
};
use tempfile::TempDir;

fn sled() -> (TempDir, Arc<dyn Store>) {
    let folder = TempDir::new().unwrap();
    let store = Arc::new(SledStore::open(folder.path()).unwrap());
    (folder, store)
}

/// sled's own threads let go of its lock a moment after it is dropped.
fn reopen(folder: &Path) -> Arc<dyn Store> {
    loop {
        match SledStore::open(folder) {
            Ok(store) => return Arc::new(store),
            Err(error) => assert!(error.to_string().contains("already running"), "{error}"),
        }
    }
}

async fn open(store: &Arc<dyn Store>, holder: &str) -> Db {
    Db::open(store.clone(), holder.into(), Box::new(|_| ())).await.unwrap()
}

/// A real store that several hosts may have open.
struct Shared(Arc<dyn Store>);

#[async_trait]
impl Store for Shared {
    async fn get(&self, key: &str) -> Result<Option<Vec<u8>>> {
        self.0.get(key).await
    }
    async fn scan(&self, range: Range) -> Result<Vec<(String, Vec<u8>)>> {
        self.0.scan(range).await
    }
    async fn commit(&self, commit: Commit) -> Result<()> {
        self.0.commit(commit).await
    }
    async fn scrub(&self) -> Result<()> {
        self.0.scrub().await
    }
    async fn snapshot(&self) -> Result<Box<dyn reeve_store::Snapshot>> {
        self.0.snapshot().await
    }
    fn is_exclusive(&self) -> bool {
        false
    }
}

#[tokio::test]
async fn a_commit_whose_reads_changed_writes_nothing() {
    let (_folder, store) = sled();
    let db = open(&store, "a").await;
    let (mut first, mut second) = (db.begin(0), db.begin(0));
    for (txn, mark) in [(&mut first, "first"), (&mut second, "second")] {
        assert_eq!(txn.get::<u32>("shared").await.unwrap(), None);
        txn.put("shared", &1);
        txn.put(mark, &1);
    }
    first.commit().await.unwrap();
    assert!(matches!(second.commit().await, Err(Error::Conflict)));
    assert_eq!(db.get::<u32>("first").await.unwrap(), Some(1));
    assert_eq!(db.get::<u32>("second").await.unwrap(), None);
}

#[tokio::test]
async fn commits_that_share_a_sync_lose_no_update() {
    let (_folder, store) = sled();
    let db = Arc::new(open(&store, "a").await);
    let mut adders = tokio::task::JoinSet::new();
    for _ in 0..50 {
        let db = db.clone();
        adders.spawn(async move {
            loop {
                let mut txn = db.begin(0);
                let count = txn.get::<u32>("count").await.unwrap().unwrap_or(0);
                txn.put("count", &(count + 1));
                if txn.commit().await.is_ok() {
                    break;
                }
            }
        });
    }
    adders.join_all().await;
    assert_eq!(db.get::<u32>("count").await.unwrap(), Some(50));
}

#[tokio::test]
async fn queues_keep_order_when_the_clock_steps_back_and_wake_their_consumers() {
    let (_folder, store) = sled();
    let woken = Arc::new(Mutex::new(Vec::new()));
    let heard = woken.clone();
    let waker = Box::new(move |queue: &str| heard.lock().unwrap().push(queue.to_owned()));
    let db = Db::open(store, "a".into(), waker).await.unwrap();
    for (now, queue, value) in [(9000, "job", 1), (5, "job", 2), (5, "job.1", 3), (5, "job0", 4)] {
        let mut txn = db.begin(now);
        txn.push(queue, &value);
        txn.commit().await.unwrap();
    }
    assert_eq!(*woken.lock().unwrap(), ["job", "job", "job.1", "job0"]);
    assert_eq!(db.busy_queues().await.unwrap(), ["job.1", "job", "job0"]);
    let entries = db.peek::<u32>("job", 10).await.unwrap();
    assert_eq!(entries.iter().map(|entry| entry.value).collect::<Vec<_>>(), [1, 2]);

    for present in [true, false] {
        let mut txn = db.begin(0);
        assert_eq!(txn.consume(&entries[0]).await.unwrap(), present);
        txn.commit().await.unwrap();
    }
}

#[tokio::test]
async fn a_lease_passes_on_only_once_expired_and_fences_its_former_holder() {
    let (_folder, store) = sled();
    let store: Arc<dyn Store> = Arc::new(Shared(store));
    let (a, b) = (open(&store, "a").await, open(&store, "b").await);
    let mut txn = a.begin(0);
    let lease = txn.claim("lane").await.unwrap();
    txn.commit().await.unwrap();
    assert!(matches!(b.begin(1).claim("lane").await, Err(Error::Held(_))));

    let mut paused = a.begin(2);
    paused.check(&lease).await.unwrap();
    paused.put("stale", &true);
    let mut txn = b.begin(60_000);
    txn.claim("lane").await.unwrap();
    txn.commit().await.unwrap();
    assert!(matches!(paused.commit().await, Err(Error::Conflict)));

    let mut txn = a.begin(120_000);
    txn.claim("lane").await.unwrap();
    assert!(matches!(txn.check(&lease).await, Err(Error::Held(_))), "an old epoch stays fenced");
}

#[tokio::test]
async fn a_restart_keeps_everything_and_takes_over_leases_at_once() {
    let (folder, store) = sled();
    let large = "汉".repeat(400_000);
    let db = open(&store, "before").await;
    let mut txn = db.begin(0);
    txn.claim("lane").await.unwrap();
    txn.put("large", &large);
    txn.commit().await.unwrap();
    let refusal = SledStore::open(folder.path()).err().unwrap().to_string();
    assert!(refusal.contains("already running"), "{refusal}");
    drop((db, store));

    let store = reopen(folder.path());
    let db = open(&store, "after").await;
    assert_eq!(db.get::<String>("large").await.unwrap(), Some(large));
    db.begin(1).claim("lane").await.unwrap();
}

#[tokio::test]
async fn a_store_of_another_format_is_refused() {
    let (_folder, store) = sled();
    store
        .commit(Commit { checks: vec![], writes: vec![("format".into(), Some(b"2".into()))] })
        .await
        .unwrap();
    let refusal = Db::open(store.clone(), "a".into(), Box::new(|_| ())).await.err().unwrap();
    assert!(refusal.to_string().contains("format 2"), "{refusal}");
    assert_eq!(store.get("format").await.unwrap().unwrap(), b"2");
}
