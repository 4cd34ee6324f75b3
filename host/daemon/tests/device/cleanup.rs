//! What a task leaves on the device, also when the disk is full.

use crate::{host::*, rig::*};
use reeve_protocol::{Answer, Call, Output};
use std::process::Command;

async fn holdings(rig: &Rig) -> Vec<(String, bool)> {
    let Answer::Holdings(held) = rig.call(Call::Holdings).await else { panic!("no holdings") };
    held.into_iter().map(|holding| (holding.task.clone(), holding.is_active())).collect()
}

#[tokio::test]
async fn a_diff_outlasts_the_hosts_revocation_and_not_the_owners() {
    let rig = Rig::with(WORK).await;
    let (task, diff) = (rig.open("tsk_1").await, Call::Diff { task: "tsk_1".into() });
    task.sh("git worktree add -q --detach /tmp/other; echo linked > /tmp/other/new").await;
    let revoke = Call::Revoke { grant: "tsk_1".into() };
    rig.call(revoke.clone()).await;
    let Answer::Diff(shown) = rig.call(diff.clone()).await else { panic!("no diff") };
    has(shown.patch, "+linked");
    rig.cli("grants revoke tsk_1").unwrap();
    rig.call(revoke).await;
    refused(rig.call(diff.clone()).await, "not open");
    has(task.close().await.unwrap(), "tsk_1.1.patch");
    refused(rig.call(diff).await, "has been closed");
    assert_eq!(rig.records("--event refused").len(), 1);
}

#[tokio::test]
async fn work_that_no_patch_can_hold_is_set_aside_until_the_task_is_erased() {
    let rig = Rig::with(WORK).await;
    let (task, other) = (rig.open("tsk_1").await, rig.open("tsk_10").await);
    task.sh("echo work > b; echo damaged > .git/index").await;
    other.sh("echo work > b").await;
    has(task.close().await.unwrap(), "tsk_1.files");
    assert_eq!(rig.sh("cat device/unpublished/tsk_1.files/clone/b"), "work");
    assert_eq!(holdings(&rig).await, [("tsk_1".into(), false), ("tsk_10".into(), true)]);

    other.close().await;
    let erase = Call::Erase { task: "tsk_1".into() };
    rig.cli("stop").unwrap();
    refused(rig.call(erase.clone()).await, "stopped");
    rig.cli("resume").unwrap();
    for _ in 0..2 {
        assert_eq!(rig.call(erase.clone()).await, Answer::Ended);
    }
    refused(rig.call(Call::Erase { task: "../app".into() }).await, "a task's id is");
    assert_eq!(rig.sh("ls device/unpublished device/work/clones | grep tsk"), "tsk_10.patch");
    assert_eq!(rig.records("--event erased").len(), 1);
}

#[tokio::test]
async fn a_reopened_task_does_not_overwrite_its_saved_work() {
    let rig = Rig::with(WORK).await;
    for run in ["first", "second", "third"] {
        let task = rig.open("tsk_1").await;
        task.sh(&format!("echo {run} > {run}")).await;
        task.close().await;
    }
    assert_eq!(
        rig.sh("cd app; git apply ../device/unpublished/*; cat first second third"),
        "first\nsecond\nthird"
    );
}

/// Runs the test again with its temporary folder on a disk of 100 MiB. True in that second run.
fn is_on_small_disk(test: &str) -> bool {
    if std::env::var_os("SMALL_DISK").is_some() {
        return true;
    }
    let folder = tempfile::tempdir().unwrap();
    let line =
        r#"mount -t tmpfs -o size=100m small "$SMALL_DISK" && TMPDIR=$SMALL_DISK exec "$0" --ignored "$1""#;
    let mut unshare = Command::new("unshare");
    unshare.args(["--user", "--map-root-user", "--mount", "sh", "-c", line]);
    unshare.arg(std::env::current_exe().unwrap()).arg(test).env("SMALL_DISK", folder.path());
    has(String::from_utf8(unshare.output().unwrap().stdout).unwrap(), "1 passed");
    false
}

fn free_mib(rig: &Rig) -> u64 {
    let disk = rustix::fs::statvfs(&rig.top).unwrap();
    (disk.f_bavail * disk.f_frsize) >> 20
}

#[tokio::test]
#[ignore = "needs user namespaces and unshare"]
async fn a_task_that_fills_the_disk_gives_it_back_and_keeps_its_edits() {
    if !is_on_small_disk("a_task_that_fills_the_disk") {
        return;
    }
    let rig = Rig::with(WORK).await;
    for (id, junk) in
        [("tsk_1", "junk"), ("tsk_2", "/tmp/junk"), ("tsk_3", "ignored"), ("tsk_4", "src/a.txt")]
    {
        let task = rig.open(id).await;
        task.sh("echo ignored > .gitignore").await;
        let fill = format!("while head -c 1M /dev/urandom >> {junk}; do :; done");
        let Output::Run { output, .. } = done(task.act(run(&fill)).await) else { panic!("no output") };
        has(output, "disk is nearly full");
        rig.call(Call::Diff { task: id.into() }).await;
        let said = task.close().await.unwrap();
        assert_eq!(
            said.contains(&format!("were deleted: {junk} (")),
            ["tsk_1", "tsk_4"].contains(&id),
            "{said}"
        );
        has(rig.sh(&format!("cat device/unpublished/{id}.patch")), "+ignored");
        assert!(free_mib(&rig) > 90, "{junk}");
    }
}

#[tokio::test]
#[ignore = "needs user namespaces and unshare"]
async fn on_a_disk_that_another_program_has_filled_a_task_is_stopped_and_saved() {
    if !is_on_small_disk("on_a_disk_that_another_program") {
        return;
    }
    let mut rig = Rig::with(WORK).await;
    for (id, restarts) in [("tsk_1", false), ("tsk_2", true)] {
        let task = rig.open(id).await;
        task.sh("echo edited > src/a.txt").await;
        rig.sh("cat /dev/zero > filler || true");
        assert_eq!(free_mib(&rig), 0);
        if restarts {
            rig.crash_and_restart().await;
        }
        assert_eq!(rig.call(Call::Revoke { grant: id.into() }).await, Answer::Ended);
        has(task.close().await.unwrap(), "was saved");
        has(rig.sh(&format!("cat device/unpublished/{id}.patch")), "+edited");
        assert_eq!(rig.records(&format!("--task {id} --event closed")).len(), 1);
        rig.sh("rm filler");
        until(|| rig.top.join("device/reserve").exists()).await;
    }
}
