//! A request's id runs once, whatever happens to the link or the daemon.

use crate::{host::*, rig::*};
use futures_util::future::join_all;
use reeve_protocol::*;

const COUNT: &str = "echo ran >> count; cat count";

#[tokio::test]
async fn a_request_id_never_runs_twice() {
    let mut rig = Rig::with(WORK).await;
    let task = rig.open("tsk_1").await;
    for outcome in join_all((0..8).map(|_| task.act_as("a", run(COUNT)))).await {
        assert_eq!(printed(outcome), "ran");
    }
    denied(task.act_as("a", run("echo other >> count")).await, "first used for another action");
    for signal in ["KILL", "TERM"] {
        rig.end(signal).await;
        rig.start().await;
        let repeat = task.renewed().await.narrowed(signal, |_| {}).act_as("a", run(COUNT)).await;
        assert_eq!(printed(repeat), "ran");
    }
    assert_eq!(task.sh("cat count").await, "ran");

    task.close().await;
    rig.end("TERM").await;
    rig.start().await;
    assert_eq!(task.renewed().await.act_as("a", run(COUNT)).await, Outcome::Unknown);
    assert!(!rig.in_clone(&task, "count").exists());
}

#[tokio::test]
async fn a_link_cut_mid_command_gives_one_execution_and_its_result() {
    let rig = Rig::with(WORK).await;
    let task = rig.open("tsk_1").await;
    let command = run("echo ran >> count; echo waiting; until [ -e go ]; do sleep 0.05; done; cat count");
    let first = task.begin("a", command.clone());
    let peek = Call::Peek { task: "tsk_1".into(), request: "a".into() };
    soon(async { while rig.call(peek.clone()).await != Answer::Peeked(Some("waiting\n".into())) {} }).await;
    rig.peer().await.close();
    assert_eq!(first.await.unwrap(), None);

    let (rejoined, _) = tokio::join!(task.act_as("a", command), task.act(write("go", "")));
    assert_eq!(printed(rejoined), "waiting\nran");
    assert_eq!(rig.records("--event used").len(), 2);
}

#[tokio::test]
async fn a_command_dies_with_its_daemon_and_is_reported_as_unknown() {
    let mut rig = Rig::with(WORK).await;
    let task = rig.open("tsk_1").await;
    for signal in ["KILL", "TERM"] {
        let busy = rig.busy(&task, signal).await;
        rig.end(signal).await;
        until(|| !busy.is_running()).await;
        rig.start().await;
        let command = rig.records("--event used").pop().unwrap()["target"].as_str().unwrap().to_owned();
        assert_eq!(task.act_as(signal, run(&command)).await, Outcome::Unknown);
    }
}

#[tokio::test]
async fn cancelling_ends_one_request_even_before_it_arrives() {
    let rig = Rig::with(WORK).await;
    let task = rig.open("tsk_1").await;
    let (doomed, spared) = (rig.busy(&task, "a").await, rig.busy(&task, "b").await);
    for request in ["a", "c"] {
        assert_eq!(
            rig.call(Call::Cancel { task: "tsk_1".into(), request: request.into() }).await,
            Answer::Ended
        );
    }
    doomed.assert_ended().await;
    assert!(spared.is_running());
    denied(task.act_as("c", run(COUNT)).await, "cancelled");
    assert!(!rig.in_clone(&task, "count").exists());
}

#[tokio::test]
async fn a_host_that_another_names_as_evicted_is_turned_away() {
    let rig = Rig::with(WORK).await;
    let task = rig.open("tsk_1").await;
    let from = async |epoch: u64, fenced: &[u64], id: &str| {
        let caller = Caller { epoch, fenced: fenced.into() };
        format!("{:?}", rig.send(task.call(id, write(id, "")).encode(Some(caller))).await.unwrap().answer)
    };
    from(1, &[], "before").await;
    from(2, &[1], "successor").await;
    assert!(from(1, &[], "stale").await.contains("fenced off"));
    from(3, &[], "rejoined").await;
    let written = ["before", "successor", "stale", "rejoined"].map(|id| rig.in_clone(&task, id).exists());
    assert_eq!(written, [true, true, false, true]);
}

#[tokio::test]
async fn a_daemon_that_has_joined_needs_no_invitation() {
    let rig = Rig::new().await;
    rig.set_rules(WORK);
    has(rig.cli("run --policy policy.toml").unwrap_err(), "has joined no host");
    let (top, line) = (rig.top.clone(), format!("join {} --dir device", rig.invitation));
    has(tokio::task::spawn_blocking(move || cli(&top, &line)).await.unwrap().unwrap(), "Joined");
    let mut rig = rig;
    rig.start_after("exec \"$DAEMON\" run --policy policy.toml --dir device").await;
    // The first link that the host sees may still be the one that joined.
    while rig.send(Call::Approvals.encode(None)).await.is_none() {}
    assert_eq!(rig.open("tsk_1").await.sh("cat src/a.txt").await, "code");
}
