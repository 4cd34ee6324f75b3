//! What each kind of event asks of PostgreSQL, by the server's own counts, and how much the server can do.

use super::fleet::Fleet;
use crate::{
    devices::{kit::*, remote::Remote},
    postgres::{Postgres, sql},
    rig::*,
    scripts::*,
};
use futures_util::future::join_all;
use reeve_store::{Commit, PostgresStore, Store};
use std::time::{Duration, Instant};

const KINDS: [&str; 3] = ["%from reeve_records where key%", "select reeve_commit%", "select pg_notify%"];
const SPAN: Duration = Duration::from_secs(15);

/// Reads, commits and notifications so far.
fn counts(url: &str) -> [f64; 3] {
    let sum = "select coalesce(sum(calls), 0) from pg_stat_statements where query like";
    KINDS.map(|pattern| sql(url, &format!("{sum} '{pattern}'")).parse().unwrap())
}

/// With the seconds that it took.
async fn counted(url: &str, work: impl Future<Output = ()>) -> ([f64; 3], f64) {
    let (before, began) = (counts(url), Instant::now());
    work.await;
    let after = counts(url);
    ([0, 1, 2].map(|kind| after[kind] - before[kind]), began.elapsed().as_secs_f64())
}

/// Each second, with 16 at a time.
async fn rate(operation: impl AsyncFn(String)) -> usize {
    let began = Instant::now();
    let lane = async |lane: usize| {
        let mut done = 0;
        while began.elapsed() < SPAN / 3 {
            operation(format!("sizing/{lane}/{done}")).await;
            done += 1;
        }
        done
    };
    join_all((0..16).map(lane)).await.into_iter().sum::<usize>() / (SPAN / 3).as_secs() as usize
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "a benchmark"]
async fn slowly_counts_operations_for_each_event() {
    const EACH: u64 = 30;
    let server = Postgres::start();
    let url = server.url();
    sql(&url, "alter system set shared_preload_libraries = pg_stat_statements");
    server.crash();
    server.up();
    sql(&url, "create extension pg_stat_statements");
    let world = World::prepare(no_local_device(), async |request| with_worker(obey)(request)).await;
    let mut fleet = Fleet::around(world, 3, Some(server)).await;
    for number in 0..3 {
        fleet.up(number).await;
    }
    let world = &fleet.world;
    let _remote = Remote::start(world, "laptop", POLICY).await;

    let (idle, seconds) = counted(&url, tokio::time::sleep(SPAN)).await;
    println!("reads, commits and notifications");
    println!("an idle host, each second: {:.1?}", idle.map(|count| count / seconds / 3.0));
    let measure = async |what: &str, first: u64, text: String, is_answered: bool| {
        let (all, took) = counted(&url, async {
            for number in first..first + EACH {
                world.comment(number, &member(), &text).await;
                // The API would add reads of its own.
                let is_done = || world.posted().iter().any(|(to, _)| *to == number);
                until("it is answered", async || (!is_answered || is_done()).then_some(())).await;
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
        })
        .await;
        let each = [0, 1, 2].map(|kind| (all[kind] - idle[kind] * took / seconds) / EACH as f64);
        println!("{what}: {each:.0?}");
        each[1]
    };
    let task = |commands: usize| {
        format!(
            "@reeve-bot please\n{}",
            plant(&Vec::from_iter((0..commands).map(|step| run(&format!("echo {step}")))))
        )
    };
    let commits = [
        measure("an event that a filter drops", 100, "Addressed to nobody".into(), false).await,
        measure("a task with one command", 200, task(1), true).await,
        measure("a task with eleven commands", 300, task(11), true).await,
    ];
    assert!(commits[0] > 0.5 && commits.is_sorted(), "{commits:?}");

    let store = &PostgresStore::open(&url).await.unwrap();
    let commit = async |key: String| {
        let keys = || (0..4).map(|part| format!("{key}/{part}"));
        let checks = keys().map(|key| (key, None)).collect();
        let writes = keys().map(|key| (key, Some(vec![b'x'; 1000]))).collect();
        store.commit(Commit { checks, writes }).await.unwrap();
    };
    println!("commits of four records, each second: {}", rate(commit).await);
    println!("reads, each second: {}", rate(async |key| drop(store.get(&(key + "/0")).await.unwrap())).await);
}
