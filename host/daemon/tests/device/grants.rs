use crate::{host::*, rig::*};
use futures_util::future::join_all;
use reeve_protocol::*;

#[tokio::test]
async fn a_grant_is_the_overlap_of_request_and_policy() {
    let rig = Rig::with(&(rule("allow", "read", "") + &rule("allow", "write", ""))).await;
    let task =
        rig.try_open(Open { rights: [Right::Read, Right::Run].into(), ..opening("tsk_1") }).await.unwrap();
    assert_eq!(task.opened.limits.rights, [Right::Read].into());
    assert_eq!(printed(task.act(read("src/a.txt")).await), "code");
    denied(task.act(write("b", "x")).await, "does not hold `write`");
    denied(task.act(run("true")).await, "does not hold `run`");

    let mut stranger = opening("tsk_2");
    stranger.mandate.role = Role::Outsider;
    assert!(!rig.describe(None).await.accepts(Some("app"), &stranger.mandate));
    assert!(rig.describe(None).await.accepts(Some("app"), &task.open.mandate));
    refused(rig.call(Call::Open(stranger)).await, "none of the rights");
    let mut promoted = task.open.clone();
    promoted.mandate.role = Role::Owner;
    refused(rig.call(Call::Open(promoted)).await, "cannot change");
}

#[tokio::test]
async fn only_the_holder_can_use_a_grant_and_only_on_its_device() {
    let (rig, other) = tokio::join!(Rig::with(WORK), Rig::with(WORK));
    let (task, twin) = (rig.open("tsk_1").await, other.open("tsk_1").await);
    let thief = Task { grant: Grant::new(task.opened.chain.clone(), key(2)), ..task.clone() };
    refused(rig.call(thief.call("a", write("b", "x"))).await, "the request has a wrong signature");
    refused(rig.call(thief.narrowed("t", |_| {}).call("a", write("b", "x"))).await, "a link of the grant");
    refused(rig.call(twin.call("a", write("b", "x"))).await, "the grant has a wrong signature");
    assert!(!rig.in_clone(&task, "b").exists());
    assert_eq!(rig.records("--event refused").len(), 3);
}

#[tokio::test]
async fn a_link_narrows_and_never_widens() {
    let rig = Rig::with(WORK).await;
    let task = rig.open("tsk_1").await;
    let reader = task.narrowed("reader", |limits| limits.rights = [Right::Read].into());
    done(reader.act(read("src/a.txt")).await);
    denied(reader.act(write("b", "x")).await, "this tool was not given `write`");
    denied(reader.narrowed("wide", |_| {}).act(write("b", "x")).await, "this tool was not given `write`");
    let late = task.narrowed("late", |limits| limits.expires = 1);
    assert_eq!(
        late.narrowed("later", |limits| limits.expires = u64::MAX).act(run("true")).await,
        Outcome::Expired
    );
}

#[tokio::test]
async fn a_grant_expires_and_renewal_keeps_its_clone_and_what_it_has_spent() {
    let rules = |seconds| format!("[budgets]\nrequests = 2\ngrant_seconds = {seconds}\n{WORK}");
    let rig = Rig::with(&rules(900)).await;
    let task = rig.open("tsk_1").await;
    done(task.act(write("b", "kept")).await);
    rig.set_rules(&rules(1));
    let brief = task.renewed().await;
    until_past(brief.opened.limits.expires).await;
    assert_eq!(brief.act_as("a", read("b")).await, Outcome::Expired);
    has(rig.cli("grants list").unwrap(), "tsk_1  expired");

    rig.set_rules(&rules(900));
    let renewed = task.renewed().await;
    assert_eq!(renewed.opened.grant, task.opened.grant);
    assert_eq!(printed(renewed.act_as("a", read("b")).await), "kept");
    denied(renewed.act(read("b")).await, "all of its 2 requests");
    task.close().await;
    denied(task.renewed().await.act(read("src/a.txt")).await, "all of its 2 requests");
}

#[tokio::test]
async fn siblings_cannot_overspend_even_at_once_or_across_a_crash() {
    let mut rig = Rig::with(&format!("[budgets]\nrequests = 10\n{WORK}")).await;
    let task = rig.open("tsk_1").await;
    let parent = task.narrowed("parent", |limits| limits.budget = 7);
    let spend = async |from: &Task, round: &str| {
        let siblings: Vec<_> =
            (0..4).map(|n| from.narrowed(&format!("{round}{n}"), |limits| limits.budget = 5)).collect();
        let writes = (0..24).map(|n| siblings[n % 4].act(write(&format!("out/{round}{n}"), "x")));
        join_all(writes).await.iter().filter(|outcome| matches!(outcome, Outcome::Done(_))).count()
    };
    assert_eq!(spend(&parent, "a").await, 7);
    rig.crash_and_restart().await;
    assert_eq!(spend(&parent, "b").await, 0);
    assert_eq!(spend(&task, "c").await, 3);
    assert_eq!(rig.in_clone(&task, "out").read_dir().unwrap().count(), 10);
}

#[tokio::test]
async fn open_tasks_and_the_time_of_a_command_are_bounded() {
    let rig = Rig::with(&format!("[budgets]\ntasks = 1\ncommand_seconds = 1\n{WORK}")).await;
    let task = rig.open("tsk_1").await;
    refused(rig.call(Call::Open(opening("tsk_2"))).await, "budgets.tasks");
    let endless = Action::Run { command: "sleep 600".into(), timeout_seconds: Some(9999) };
    assert!(matches!(done(task.act(endless).await), Output::Run { timed_out: true, .. }));
    task.close().await;
    rig.open("tsk_2").await;
}

#[tokio::test]
async fn revoking_a_link_ends_its_descendants_and_their_processes_and_no_others() {
    let mut rig = Rig::with(WORK).await;
    let task = rig.open("tsk_1").await;
    let (parent, sibling) = (task.narrowed("parent", |_| {}), task.narrowed("sibling", |_| {}));
    let child = parent.narrowed("child", |_| {});
    let (doomed, spared) = (rig.busy(&child, "a").await, rig.busy(&sibling, "b").await);
    let shown: GrantStatus = serde_json::from_str(&rig.cli("grants show tsk_1 --json").unwrap()).unwrap();
    let link = shown.links.iter().find(|link| link.component.name == "parent").unwrap();

    has(rig.cli(&format!("grants revoke {}", link.id)).unwrap(), "Its processes have ended");
    doomed.assert_ended().await;
    assert!(spared.is_running());
    rig.crash_and_restart().await;
    for holder in [&parent, &child, &parent.narrowed("unborn", |_| {})] {
        denied(holder.act(read("src/a.txt")).await, "revoked");
    }
    done(sibling.act(read("src/a.txt")).await);
}

#[tokio::test]
async fn a_revoked_task_loses_its_processes_and_never_opens_again() {
    let mut rig = Rig::with(WORK).await;
    let (task, other) = (rig.open("tsk_1").await, rig.open("tsk_2").await);
    let tool = task.narrowed("tool", |_| {});
    let busy = rig.busy(&tool, "a").await;
    assert_eq!(rig.call(Call::Revoke { grant: task.opened.grant.clone() }).await, Answer::Ended);
    busy.assert_ended().await;
    denied(tool.act(read("src/a.txt")).await, "revoked");
    task.close().await;

    rig.end("TERM").await;
    has(rig.cli("grants revoke tsk_2").unwrap(), "No daemon is running");
    has(rig.cli("grants revoke tsk_3").unwrap_err(), "no such task or grant");
    rig.start().await;
    denied(other.act(read("src/a.txt")).await, "revoked");
    refused(rig.call(Call::Open(task.open)).await, "revoked");
    assert_eq!(rig.cli("grants list").unwrap(), "No task holds a grant.");
}

#[tokio::test]
async fn closing_ends_the_grant_and_its_processes_and_removes_the_clone_but_saves_the_work() {
    let rig = Rig::with(WORK).await;
    let task = rig.open("tsk_1").await;
    done(task.act(write("b", "unpublished words\n")).await);
    let busy = rig.busy(&task, "a").await;
    has(task.close().await.unwrap(), "tsk_1.patch");
    busy.assert_ended().await;
    assert!(!rig.in_clone(&task, "").exists());
    has(rig.sh("cat device/unpublished/tsk_1.patch"), "+unpublished words");
    assert_eq!(task.close().await, None);

    let again = task.renewed().await;
    denied(task.act(read("src/a.txt")).await, "the task was closed");
    done(again.act(read("src/a.txt")).await);
}

#[tokio::test]
async fn one_local_command_stops_everything_until_the_owner_resumes() {
    let mut rig = Rig::with(WORK).await;
    let (one, two) = (rig.open("tsk_1").await, rig.open("tsk_2").await);
    let running = [rig.busy(&one, "a").await, rig.busy(&two, "a").await];
    has(rig.cli("stop").unwrap(), "Stopped");
    for busy in running {
        busy.assert_ended().await;
    }
    rig.crash_and_restart().await;
    assert!(rig.describe(None).await.stopped);
    denied(one.act(read("src/a.txt")).await, "owner has stopped it");
    refused(rig.call(Call::Open(opening("tsk_3"))).await, "owner has stopped it");
    assert_eq!(rig.cli("resume").unwrap(), "Resumed.");
    done(one.act(read("src/a.txt")).await);
}

#[tokio::test]
async fn an_order_that_cannot_be_read_holds_up_no_other() {
    let mut rig = Rig::with(WORK).await;
    let task = rig.open("tsk_1").await;
    let busy = rig.busy(&task, "a").await;
    rig.sh("for n in $(seq 20); do echo '{' > device/orders/order_$n.json; done");
    has(rig.cli("grants revoke tsk_1").unwrap(), "Revoked");
    busy.assert_ended().await;
    // It may have been a revocation, so a daemon does not start without it.
    rig.end("TERM").await;
    has(rig.fail_to_start().await, "device/orders/order_");
}
