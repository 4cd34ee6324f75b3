//! The whole world, its log included, is on a small file system.

use crate::{colleague::stage::*, rig::*};
use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit};
use std::{fs, io::Write, process::Command};

/// Runs the calling test again in a mount namespace. True there.
fn is_on_a_small_disk() -> bool {
    if std::env::var_os("SMALL_DISK").is_some() {
        return true;
    }
    let folder = tempfile::tempdir().unwrap();
    let line = r#"trap '' XFSZ; mount -t tmpfs -o size=200m,nr_inodes=5000 small "$SMALL_DISK" &&
        TMPDIR="$SMALL_DISK" exec "$0" --ignored --exact "$1""#;
    let mut unshare = Command::new("unshare");
    unshare.args(["--user", "--map-root-user", "--mount", "sh", "-c", line]);
    unshare.arg(std::env::current_exe().unwrap()).arg(std::thread::current().name().unwrap());
    let output = unshare.env("SMALL_DISK", folder.path()).env_remove("REEVE_TEST_DATABASE").output().unwrap();
    let report = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(report.contains("1 passed"), "{report}");
    false
}

/// Also takes whatever has been freed since the last time.
fn fill_blocks(world: &World) {
    let _ = fs::create_dir(world.path("ballast"));
    let mut file = fs::File::options().create(true).append(true).open(world.path("ballast/blocks")).unwrap();
    while file.write_all(&[1; 1 << 16]).is_ok() {}
}

fn fill_inodes(world: &World) {
    let _ = fs::create_dir(world.path("ballast"));
    while fs::write(world.path(&format!("ballast/{}", fastrand::u64(..))), "").is_ok() {}
}

async fn status_of_request(world: &World, number: u64, text: &str) -> Option<u16> {
    world.github.deliver(&world.hook(), &world.github.comment(&repo(), number, &member(), text)).await.ok()
}

async fn until_disk_is(world: &World, is_full: bool) {
    let is_reported =
        async || world.get("status").await["problems"].to_string().contains("takes no new work");
    until("the status follows the disk", async || (is_reported().await == is_full).then_some(())).await;
}

async fn survives(fill: fn(&World)) {
    let mut stage = Stage::start(Setup::default()).await;
    let mut tasks = Vec::new();
    for (number, name) in (1..).zip(["first", "second", "third", "fourth"]) {
        stage.comment(number, &member(), &format!("@reeve-bot the {name} job")).await;
        tasks.push(stage.worker(name).task().await);
    }
    fill(&stage);
    until_disk_is(&stage, true).await;
    assert_eq!(stage.http.get(format!("{}/healthz", stage.url)).send().await.unwrap().status(), 503);
    assert_eq!(status_of_request(&stage, 9, "@reeve-bot new work").await, Some(503));

    stage.cli(&["stop", &tasks[0]]).await;
    stage.task_is(&tasks[0], "stopped").await;
    fill(&stage);
    stage.comment(2, &member(), "@reeve-bot stop").await;
    stage.task_is(&tasks[1], "stopped").await;
    stage.posted_with(&format!("Stopped {}", tasks[1])).await;

    stage.world.kill().await;
    fill(&stage);
    stage.world.up().await;
    stage.cli(&["stop", &tasks[2]]).await;
    stage.task_is(&tasks[2], "stopped").await;

    until_disk_is(&stage, true).await;
    fs::remove_dir_all(stage.path("ballast")).unwrap();
    until_disk_is(&stage, false).await;
    assert_eq!(fs::metadata(stage.path("data/reserve/space")).unwrap().len(), 25 << 20);
    has(&stage.worker("fourth").run("echo $((6 * 7))").await, "42");
    stage.worker("fourth").reports("done", "All is well.").await;
    stage.posted_with("All is well.").await;
    assert_eq!(status_of_request(&stage, 9, "@reeve-bot new work").await, Some(200));
}

#[tokio::test]
#[ignore = "needs user namespaces and unshare"]
async fn on_a_full_disk_the_host_stops_tasks_starts_and_recovers() {
    if is_on_a_small_disk() {
        survives(fill_blocks).await;
    }
}

#[tokio::test]
#[ignore = "needs user namespaces and unshare"]
async fn without_inodes_the_host_stops_tasks_starts_and_recovers() {
    if is_on_a_small_disk() {
        survives(fill_inodes).await;
    }
}

/// A limit on the size of files stands in for a disk that fills between the check and the write.
#[tokio::test]
#[ignore = "needs user namespaces and unshare"]
async fn after_a_failed_write_the_host_restarts_itself() {
    if !is_on_a_small_disk() {
        return;
    }
    let stage = Stage::start(Setup::default()).await;
    stage.comment(1, &member(), "@reeve-bot the first job").await;
    stage.worker("first").sees().await;
    let (host, usual) = (Pid::from_raw(stage.process().cast_signed()), getrlimit(Resource::Fsize));
    prlimit(host, Resource::Fsize, Rlimit { current: Some(0), ..usual }).unwrap();
    let refused = status_of_request(&stage, 2, "@reeve-bot the second job").await;
    prlimit(host, Resource::Fsize, usual).unwrap();
    assert_eq!(refused, Some(503));

    let is_back = || stage.read("host.log").matches("Reeve is up").count() == 2;
    until("the host has restarted", async || is_back().then_some(())).await;
    stage.comment(3, &member(), "@reeve-bot the third job").await;
    for name in ["third", "first"] {
        stage.worker(name).reports("done", &format!("The {name} is done.")).await;
        stage.posted_with(&format!("The {name} is done.")).await;
    }
    has(&stage.read("host.log"), "the host restarts");
}
