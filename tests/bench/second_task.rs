//! From opening a task to its having its dependencies, on a real daemon that has the set-up's snapshot.

use crate::{device_host::*, measure::*, rig};
use reeve_protocol::{Action, Output};
use std::{
    fmt::Write as _,
    io::Write as _,
    path::Path,
    process::{Command, Stdio},
    time::Duration,
};
use tokio::io::AsyncWriteExt;

const ROUNDS: usize = 9;
const SOURCES: usize = 500;
const COMMITS: usize = 2000;
/// 400 packages of 25 files of 8 KB, in two folders each: about the size of a web project's `node_modules`.
const INSTALL: &str = "for package in $(seq 400); do mkdir -p deps/$package/lib
    head -c 40000 /dev/urandom | split -b 8000 - deps/$package/
    head -c 160000 /dev/urandom | split -b 8000 - deps/$package/lib/
done";

fn sh(folder: &Path, script: &str) {
    assert!(Command::new("sh").args(["-ec", script]).current_dir(folder).status().unwrap().success());
}

/// The first commit adds every file, of 4 KB. Each later one rewrites three.
fn make_repository(folder: &Path, commits: usize) {
    std::fs::create_dir(folder).unwrap();
    sh(folder, "git init -q -b main");
    let (mut stream, mut random) = (String::new(), fastrand::Rng::with_seed(1));
    for commit in 0..commits {
        writeln!(stream, "commit refs/heads/main\ncommitter A <a@example.invalid> {commit} +0000\ndata 0")
            .unwrap();
        for file in if commit == 0 { 0..SOURCES } else { 3 * commit..3 * commit + 3 } {
            let (file, text) = (file % SOURCES, String::from_iter((0..4000).map(|_| random.lowercase())));
            writeln!(stream, "M 644 inline src/{}/{file}.txt\ndata 4000\n{text}", file / 20).unwrap();
        }
    }
    let mut git = Command::new("git");
    let mut import =
        git.args(["fast-import", "--quiet"]).current_dir(folder).stdin(Stdio::piped()).spawn().unwrap();
    import.stdin.take().unwrap().write_all(stream.as_bytes()).unwrap();
    assert!(import.wait().unwrap().success());
    sh(folder, "git reset -q --hard");
}

async fn make_ready(host: &Host, workspace: &str, task: &str) -> (Task, String) {
    let open = reeve_protocol::Open { workspace: Some(workspace.into()), ..opening(task) };
    let task = host.try_open(open).await.unwrap();
    match done(task.act(Action::SetUp { again: false }).await) {
        Output::SetUp { passed: true, summary } => (task, summary),
        other => panic!("{other:?}"),
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "a benchmark"]
async fn slowly_a_second_task() {
    let workspaces = [("short", COMMITS), ("long", 10 * COMMITS)];
    let table = |(name, _)| format!("[workspaces.{name}]\npath = '{name}'\nsetup.run = '''{INSTALL}'''\n");
    let policy = workspaces.map(table).concat()
        + "[[rules]]\neffect = 'allow'\nroles = ['member']\nactions = ['run']\n";
    let setup = rig::Setup { policy: Some(policy), ..Default::default() };
    let (world, host) = (rig::World::prepare(setup, async |_| Default::default()).await, Host::start().await);
    workspaces.iter().for_each(|(name, commits)| make_repository(&world.path(name), *commits));
    let mut daemon = world.command();
    daemon.args(["daemon", "run", "--supervised", "--policy", "policy.toml", "--dir", "device"]);
    let mut daemon = daemon.stdin(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    daemon.stdin.as_mut().unwrap().write_all(format!("{}\n", host.invitation).as_bytes()).await.unwrap();
    for (name, _) in workspaces {
        make_ready(&host, name, &format!("first_{name}")).await;
    }

    // Nothing is deleted between rounds, since ext4 is slow to reuse inodes that it has just freed.
    let (top, mut times) = (world.path(""), [const { Vec::<Duration>::new() }; 3]);
    for round in 0..ROUNDS {
        for ((name, _), times) in workspaces.iter().zip(&mut times) {
            sh(&top, "sync -f .");
            let began = std::time::Instant::now();
            let (task, summary) = make_ready(&host, name, &format!("{name}_{round}")).await;
            times.push(began.elapsed());
            assert!(summary.contains("restored"), "{summary}");
            assert_eq!(task.sh("find deps -type f | wc -l; git status --short").await, "10000");
        }
        sh(&top, "sync -f .");
        let copy = format!("cp -a device/work/clones/first_short/clone copy_{round}");
        times[2].push(timed(async { sh(&top, &copy) }).await);
    }
    let [short, long, copy] = times.map(|times| median(&times));
    for (work, ours, title, theirs) in [
        ("A second task is ready, with its dependencies", short, "`cp -a`", copy),
        ("The same with ten times the commits", long, "With a tenth,", short),
    ] {
        let beside = format!("{title} {}", shown(theirs));
        row(work, shown(ours), beside, ours.div_duration_f64(theirs), Target::AtMost(1.5));
    }
}
