//! The copy to a new generation loses nothing, under commits and kills, and leaves no old bytes.

use crate::{reopen, sled};
use reeve_store::{Commit, Range, SledStore, Store};
use std::{
    collections::BTreeMap,
    env, fs,
    io::{BufRead, BufReader},
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};
use tempfile::TempDir;

const WRITERS: u64 = 4;
const KEPT: u64 = 10;
const VICTIM: &str = "REEVE_TEST_STORE";

type Records = BTreeMap<String, Vec<u8>>;

/// Enough for many steps of a copy. Some are so large that sled gives them files of their own.
fn ballast() -> Records {
    let value = |n: usize| n.to_string().repeat(if n.is_multiple_of(100) { 60_000 } else { 1000 }).into();
    (100..500).map(|n| (format!("m/{n}"), value(n))).collect()
}

async fn write(store: &dyn Store, writes: impl IntoIterator<Item = (String, Option<Vec<u8>>)>) {
    store.commit(Commit { checks: Vec::new(), writes: writes.into_iter().collect() }).await.unwrap();
}

async fn fill(store: &dyn Store) {
    write(store, ballast().into_iter().map(|(key, value)| (key, Some(value)))).await;
}

/// On both sides of the ballast, so that a commit falls before and after the place that a copy has reached.
fn entries(writer: u64, turn: u64) -> [String; 2] {
    ["a", "z"].map(|side| format!("{side}/{writer}/{turn}"))
}

async fn turns_of(store: &dyn Store, writer: u64) -> u64 {
    let count = store.get(&format!("count/{writer}")).await.unwrap();
    count.map_or(0, |count| String::from_utf8(count).unwrap().parse().unwrap())
}

/// Returns how many turns it has had.
async fn take_turn(store: &dyn Store, writer: u64) -> u64 {
    let (key, turn) = (format!("count/{writer}"), turns_of(store, writer).await);
    let checks = vec![(key.clone(), (turn > 0).then(|| turn.to_string().into()))];
    let mut writes = vec![(key, Some((turn + 1).to_string().into()))];
    writes.extend(entries(writer, turn).map(|key| (key, Some(b"x".into()))));
    writes.extend(
        turn.checked_sub(KEPT).into_iter().flat_map(|old| entries(writer, old)).map(|key| (key, None)),
    );
    store.commit(Commit { checks, writes }).await.unwrap();
    turn + 1
}

/// The store holds exactly what some number of whole turns leave, and no fewer than were confirmed.
async fn assert_whole(store: &dyn Store, confirmed: &BTreeMap<u64, u64>) {
    let mut expected = ballast();
    for writer in 0..WRITERS {
        let turns = turns_of(store, writer).await;
        assert!(turns >= confirmed.get(&writer).copied().unwrap_or(0), "a confirmed commit is lost");
        expected.extend((turns > 0).then(|| (format!("count/{writer}"), turns.to_string().into())));
        let kept = (turns.saturating_sub(KEPT)..turns).flat_map(|turn| entries(writer, turn));
        expected.extend(kept.map(|key| (key, b"x".into())));
    }
    let all = Range { from: String::new(), until: "~".into(), limit: usize::MAX, reverse: false };
    let found = Records::from_iter(store.scan(all).await.unwrap());
    assert_eq!(Vec::from_iter(found.keys()), Vec::from_iter(expected.keys()));
    assert!(found == expected, "a value differs");
}

pub fn files(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flatten().flat_map(|entry| files(&entry.path())).collect(),
        Err(_) => vec![path.into()],
    }
}

fn is_on_disk(folder: &Path, text: &str) -> bool {
    files(folder)
        .iter()
        .any(|file| String::from_utf8_lossy(&fs::read(file).unwrap_or_default()).contains(text))
}

/// The numbered ones, lowest first.
fn generations(folder: &Path) -> Vec<PathBuf> {
    let names = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().file_name());
    let mut numbers: Vec<u64> =
        names.filter_map(|name| name.to_str()?.strip_prefix("generation-")?.parse().ok()).collect();
    numbers.sort_unstable();
    numbers.iter().map(|number| folder.join(format!("generation-{number}"))).collect()
}

async fn until(what: &str, holds: impl Fn() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < Duration::from_secs(120), "waited in vain until {what}");
        tokio::task::yield_now().await;
        std::thread::sleep(Duration::from_micros(200));
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn reads_and_commits_go_on_through_rewrites_and_none_is_lost() {
    let (folder, store) = sled();
    fill(&*store).await;
    let (done, mut writers) = (Arc::new(AtomicBool::new(false)), tokio::task::JoinSet::new());
    for writer in 0..WRITERS {
        let (store, done) = (store.clone(), done.clone());
        writers.spawn(async move {
            let mut turns = 0;
            while !done.load(Relaxed) {
                turns += 1;
                assert_eq!(take_turn(&*store, writer).await, turns);
                assert!(store.get("m/200").await.unwrap().is_some());
            }
            (writer, turns)
        });
    }
    while generations(folder.path()).len() != 1 || turns_of(&*store, 0).await < 5 * KEPT {
        store.scrub().await.unwrap();
    }
    done.store(true, Relaxed);
    let confirmed = writers.join_all().await.into_iter().collect();
    assert_whole(&*store, &confirmed).await;
    assert!(SledStore::open(folder.path()).err().unwrap().to_string().contains("already running"));
    drop(store);
    assert_whole(&*reopen(folder.path()), &confirmed).await;
}

#[tokio::test]
async fn a_scrub_leaves_no_deleted_bytes_even_if_a_rewrite_had_copied_them() {
    let (folder, store) = sled();
    fill(&*store).await;
    let secrets = [("a/quokka", "wombat".into()), ("b", "numbat".repeat(50_000))];
    write(&*store, secrets.clone().map(|(key, value)| (key.into(), Some(value.into())))).await;
    let on_disk = || ["quokka", "wombat", "numbat"].map(|word| is_on_disk(folder.path(), word));
    assert_eq!(on_disk(), [true; 3]);

    // The writer copies the first keys before it looks at the next order.
    let (first, ()) = tokio::join!(store.scrub(), async {
        until("a copy begins", || !generations(folder.path()).is_empty()).await;
        write(&*store, secrets.map(|(key, _)| (key.into(), None))).await;
        store.scrub().await.unwrap();
        assert_eq!(on_disk(), [false; 3]);
    });
    first.unwrap();
    assert_whole(&*store, &BTreeMap::new()).await;
}

#[tokio::test]
async fn the_files_shrink_unasked_once_the_records_are_gone() {
    let (folder, store) = sled();
    let size = || files(folder.path()).iter().flat_map(fs::metadata).map(|file| file.len()).sum::<u64>();
    let keys = || (0..500).map(|n| format!("big/{n}"));
    for key in keys() {
        write(&*store, [(key, Some(vec![7; 100_000]))]).await;
    }
    assert!(size() > 50_000_000);
    write(&*store, keys().map(|key| (key, None)).chain([("kept".into(), Some(vec![1]))])).await;
    until("the files shrink", || size() < 34_000_000).await;
    assert_eq!(store.get("kept").await.unwrap(), Some(vec![1]));
}

#[tokio::test]
async fn a_rewrite_that_fails_says_so_and_the_store_goes_on() {
    let (folder, store) = sled();
    fill(&*store).await;
    fs::write(folder.path().join("generation-1"), "in the way").unwrap();
    assert!(store.scrub().await.is_err());
    take_turn(&*store, 0).await;
    store.scrub().await.unwrap();
    assert_whole(&*store, &[(0, 1)].into()).await;
}

#[tokio::test]
async fn a_folder_that_lacks_part_of_its_generation_is_refused_and_left_as_it_is() {
    for lost in ["complete", "db"] {
        let (folder, store) = sled();
        take_turn(&*store, 0).await;
        store.scrub().await.unwrap();
        drop(store);
        fs::remove_file(generations(folder.path())[0].join(lost)).unwrap();
        let before = files(folder.path());
        // A process that another test starts holds the lock for a moment.
        let refusal = || SledStore::open(folder.path()).err().unwrap().to_string();
        until("it is refused", || refusal().contains("restore the whole folder")).await;
        assert_eq!(files(folder.path()), before);
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Stage {
    Begun,
    Copying,
    Marked,
    Switched,
}

fn stage_of(folder: &Path) -> Option<Stage> {
    let all = generations(folder);
    let (newest, has_older) = (all.last()?, all.len() > 1 || folder.join("db").exists());
    let has_copied = || fs::read_dir(newest.join("blobs")).is_ok_and(|mut blobs| blobs.next().is_some());
    Some(match newest.join("complete").exists() {
        true if has_older => Stage::Marked,
        true => Stage::Switched,
        false if has_copied() => Stage::Copying,
        false => Stage::Begun,
    })
}

/// Commits and rewrites until it is killed, or until nobody reads what it prints.
async fn be_the_victim(folder: &Path) {
    let store = reopen(folder);
    for writer in 0..WRITERS {
        let store = store.clone();
        tokio::spawn(async move {
            loop {
                println!("\nconfirmed {writer} {}", take_turn(&*store, writer).await);
            }
        });
    }
    loop {
        println!("\nrewriting");
        store.scrub().await.unwrap();
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}

/// Returns the turns that the victim had confirmed.
async fn kill_at(stage: Stage, folder: &Path) -> BTreeMap<u64, u64> {
    let before = generations(folder);
    let mut victim = Command::new(env::current_exe().unwrap())
        .args(["a_kill_at_any_stage", "--nocapture"])
        .env(VICTIM, folder)
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let lines = BufReader::new(victim.stdout.take().unwrap()).lines().map_while(Result::ok);
    let turn = |line: String| {
        let (writer, turns) = line.strip_prefix("confirmed ")?.split_once(' ')?;
        writer.parse().ok().zip(turns.parse().ok())
    };
    let confirmed = std::thread::spawn(move || lines.filter_map(turn).collect());
    until("the stage comes", || generations(folder) != before && stage_of(folder) == Some(stage)).await;
    victim.kill().unwrap();
    victim.wait().unwrap();
    confirmed.join().unwrap()
}

#[tokio::test]
async fn a_kill_at_any_stage_of_a_rewrite_loses_no_commit_and_leaves_no_waste() {
    if let Some(folder) = env::var_os(VICTIM) {
        return be_the_victim(folder.as_ref()).await;
    }
    let temporary = TempDir::new().unwrap();
    let (folder, mut commits) = (temporary.path(), 0);
    fill(&*reopen(folder)).await;
    // The first generation and the numbered ones are removed differently, so each stage comes twice.
    let stages = [Stage::Begun, Stage::Copying, Stage::Marked];
    for (round, stage) in
        [stages, stages].concat().into_iter().chain([Stage::Marked, Stage::Switched]).enumerate()
    {
        loop {
            let confirmed = kill_at(stage, folder).await;
            // The kill may have come a stage late.
            let was_in_time = stage_of(folder) == Some(stage);
            if was_in_time && round == 6 {
                // As if the removal had got halfway.
                let _ = fs::remove_dir_all(generations(folder)[0].join("blobs"));
            }
            assert_whole(&*reopen(folder), &confirmed).await;
            assert_eq!(generations(folder).len() + usize::from(folder.join("db").exists()), 1);
            commits += confirmed.len();
            if was_in_time {
                break;
            }
        }
    }
    assert!(commits > 0);
}
