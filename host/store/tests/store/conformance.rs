//! What every backend must do alike.

use super::*;
use std::{collections::BTreeMap, sync::Mutex};

on_both!(
    a_commit_whose_reads_changed_writes_nothing,
    commits_that_share_a_sync_lose_no_update,
    queues_keep_order_when_the_clock_steps_back_and_wake_their_consumers,
    a_store_of_another_format_is_refused,
    a_store_of_format_1_is_migrated_by_a_writer_and_not_by_a_reader,
    random_histories_match_a_map,
    of_two_commits_that_exclude_each_other_one_fails,
    two_writers_at_one_instant_lose_no_entry,
    large_and_many_records_outlast_a_restart,
    a_store_that_has_lost_its_format_is_refused
);

async fn a_commit_whose_reads_changed_writes_nothing(backend: Backend) {
    let store = backend.store("a").await;
    let db = open(&store).await;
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

async fn commits_that_share_a_sync_lose_no_update(backend: Backend) {
    let store = backend.store("a").await;
    let db = Arc::new(open(&store).await);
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

async fn queues_keep_order_when_the_clock_steps_back_and_wake_their_consumers(backend: Backend) {
    let store = backend.store("a").await;
    let woken = Arc::new(Mutex::new(Vec::new()));
    let heard = woken.clone();
    let waker = Box::new(move |queue: &str| heard.lock().unwrap().push(queue.to_owned()));
    let db = Db::open(store, waker).await.unwrap();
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

async fn a_store_of_another_format_is_refused(backend: Backend) {
    let store = backend.store("a").await;
    store
        .commit(Commit { checks: vec![], writes: vec![("format".into(), Some(b"3".into()))] })
        .await
        .unwrap();
    let refusal = Db::open(store.clone(), Box::new(|_| ())).await.err().unwrap();
    assert!(refusal.to_string().contains("format 3"), "{refusal}");
    assert_eq!(store.get("format").await.unwrap().unwrap(), b"3");
}

async fn a_store_of_format_1_is_migrated_by_a_writer_and_not_by_a_reader(backend: Backend) {
    let store = backend.store("a").await;
    let writes = vec![("format".into(), Some(b"1".into())), ("count".into(), Some(b"7".into()))];
    store.commit(Commit { checks: vec![], writes }).await.unwrap();
    Db::open_unmigrated(store.clone(), Box::new(|_| ())).await.unwrap();
    assert_eq!(store.get("format").await.unwrap().unwrap(), b"1");
    let db = Db::open(store.clone(), Box::new(|_| ())).await.unwrap();
    assert_eq!(store.get("format").await.unwrap().unwrap(), b"2");
    assert_eq!(db.get::<u32>("count").await.unwrap(), Some(7));
}

async fn random_histories_match_a_map(backend: Backend) {
    let (store, mut rng) = (backend.store("a").await, fastrand::Rng::with_seed(1));
    let mut model = BTreeMap::<String, Vec<u8>>::new();
    // Their order as bytes is not their order in any language.
    let parts = ["", "a", "B", "/", "0", ".", " ", "\0", "é", "汉", "'", "%", "\\"];
    let key = |rng: &mut fastrand::Rng| String::from_iter((0..2).map(|_| parts[rng.usize(..parts.len())]));
    for _ in 0..400 {
        let mut commit = Commit::default();
        for _ in 0..rng.usize(..4) {
            let key = key(&mut rng);
            commit
                .checks
                .push((key.clone(), if rng.u8(..8) == 0 { Some(vec![]) } else { model.get(&key).cloned() }));
        }
        for _ in 0..rng.usize(..6) {
            commit.writes.push((key(&mut rng), (rng.u8(..4) > 0).then(|| vec![rng.u8(..); rng.usize(..3)])));
        }
        let holds = commit.checks.iter().all(|(key, value)| model.get(key) == value.as_ref());
        match store.commit(commit.clone()).await {
            Ok(()) => assert!(holds),
            Err(error) => assert!(!holds && matches!(error, Error::Conflict), "{error}"),
        }
        for (key, value) in commit.writes.into_iter().filter(|_| holds) {
            match value {
                Some(value) => model.insert(key, value),
                None => model.remove(&key),
            };
        }
        let range =
            Range { from: key(&mut rng), until: key(&mut rng), limit: rng.usize(..20), reverse: rng.bool() };
        let mut expected = Vec::from_iter(
            model.clone().into_iter().filter(|(key, _)| (&range.from..&range.until).contains(&key)),
        );
        if range.reverse {
            expected.reverse();
        }
        expected.truncate(range.limit);
        assert_eq!(store.get(&range.from).await.unwrap().as_ref(), model.get(&range.from));
        assert_eq!(store.scan(range).await.unwrap(), expected);
    }
}

/// Each commit writes one key and depends on the other's absence, which row locks alone would let through.
async fn of_two_commits_that_exclude_each_other_one_fails(backend: Backend) {
    let store = backend.store("a").await;
    for round in 0..100 {
        let commit = |mine, other| {
            let (checks, writes) =
                (vec![(format!("{other}{round}"), None)], vec![(format!("{mine}{round}"), Some(vec![]))]);
            store.commit(Commit { checks, writes })
        };
        let (left, right) = tokio::join!(commit("left", "right"), commit("right", "left"));
        assert_ne!(left.is_ok(), right.is_ok());
    }
}

async fn two_writers_at_one_instant_lose_no_entry(backend: Backend) {
    let store = backend.store("a").await;
    for (value, db) in [open(&store).await, open(&store).await].iter().enumerate() {
        loop {
            let mut txn = db.begin(5);
            txn.push("inbox", &value);
            if txn.commit().await.is_ok() {
                break;
            }
        }
    }
    assert_eq!(open(&store).await.peek::<usize>("inbox", 10).await.unwrap().len(), 2);
}

async fn large_and_many_records_outlast_a_restart(backend: Backend) {
    let (store, large) = (backend.store("a").await, "汉".repeat(4_000_000).into_bytes());
    let mut writes = Vec::from_iter((0..10_000).map(|number| (format!("many/{number}"), Some(vec![]))));
    writes.push(("large".into(), Some(large.clone())));
    store.commit(Commit { checks: vec![], writes }).await.unwrap();
    drop(store);
    if let Backend::Postgres(server) = &backend {
        server.crash();
        server.up();
    }
    let store = backend.store("a").await;
    assert!(store.get("large").await.unwrap() == Some(large));
    assert_eq!(everything(&store).await.len(), 10_001);
}

async fn a_store_that_has_lost_its_format_is_refused(backend: Backend) {
    let store = backend.store("a").await;
    put(&store, "task/1", b"{}").await;
    assert!(matches!(Db::open(store.clone(), Box::new(|_| ())).await, Err(Error::Damaged { .. })));
    assert_eq!(everything(&store).await.len(), 1);
}
