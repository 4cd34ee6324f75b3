use crate::{host::*, rig::*};
use reeve_daemon::cli::countersign;
use reeve_protocol::*;

const COUNT: &str = "echo ran >> count; cat count";

fn enrolled(keys: &[(&str, u8)]) -> String {
    let lines: String =
        keys.iter().map(|(name, seed)| format!("{name} = '{}'\n", key(*seed).public())).collect();
    format!("[approvers]\n{lines}")
}

#[tokio::test]
async fn a_confirmation_covers_one_exact_action_once() {
    let mut rig = Rig::with(&rule("confirm", "run", "")).await;
    let (task, other) = (rig.open("tsk_1").await, rig.open("tsk_2").await);
    let approval = asked(task.act_as("a", run(COUNT)).await);
    assert_eq!(approval.kind, ApprovalKind::Confirm);
    rig.crash_and_restart().await;
    assert_eq!(asked(task.act_as("a", run(COUNT)).await), approval);
    assert_eq!(rig.call(Call::Approvals).await, Answer::Approvals(vec![approval.clone()]));

    let approved = Answer::Settled(ApprovalState::Approved);
    let waiting = rig.call(Call::Await { approval: approval.id.clone() });
    let answers = tokio::join!(waiting, rig.decide(&approval, says("lead", Role::Member, true)));
    assert_eq!(answers, (approved.clone(), approved));
    assert!(!rig.in_clone(&task, "count").exists());
    denied(task.act_as("a", run("echo other >> count")).await, "first used for another action");
    asked(task.act_as("b", run(COUNT)).await);
    asked(other.act_as("a", run(COUNT)).await);
    for _ in 0..2 {
        assert_eq!(printed(task.act_as("a", run(COUNT)).await), "ran");
    }
    let used = rig.records("--event used");
    assert_eq!((used.len(), used[0]["approval"].as_str()), (1, Some(&*approval.id)));
}

#[tokio::test]
async fn a_bystanders_a_repeated_and_a_late_approval_run_nothing() {
    let rig = Rig::with(&rule("confirm", "run", "")).await;
    let task = rig.open("tsk_1").await;
    let approval = asked(task.act_as("a", run(COUNT)).await);
    for (person, role) in [("bystander", Role::Member), ("lead", Role::Outsider), ("lead", Role::Service)] {
        refused(rig.decide(&approval, says(person, role, true)).await, "may not answer");
        asked(task.act_as("a", run(COUNT)).await);
    }
    let declined = rig.decide(&approval, says("lead", Role::Member, false)).await;
    assert_eq!(declined, Answer::Settled(ApprovalState::Declined));
    refused(rig.decide(&approval, says("lead", Role::Member, true)).await, "already been answered");
    denied(task.act_as("a", run(COUNT)).await, "declined");

    rig.set_rules(&format!("[budgets]\napproval_seconds = 1\n{}", rule("confirm", "run", "")));
    let late = asked(task.act_as("b", run(COUNT)).await);
    assert_eq!(
        rig.call(Call::Await { approval: late.id.clone() }).await,
        Answer::Settled(ApprovalState::Expired)
    );
    refused(rig.decide(&late, says("lead", Role::Member, true)).await, "has expired");
    denied(task.act_as("b", run(COUNT)).await, "expired");
    assert!(!rig.in_clone(&task, "count").exists());
}

#[tokio::test]
async fn an_approval_that_was_given_and_not_used_expires_too() {
    let rig = Rig::with(&format!("[budgets]\napproval_seconds = 2\n{}", rule("confirm", "run", ""))).await;
    let task = rig.open("tsk_1").await;
    // On a slow machine the answer itself may come late.
    let (id, approval) = soon(async {
        loop {
            let id = fresh_id();
            let approval = asked(task.act_as(&id, run(COUNT)).await);
            if let Answer::Settled(_) = rig.decide(&approval, says("lead", Role::Member, true)).await {
                break (id, approval);
            }
        }
    })
    .await;
    until_past(approval.expires).await;
    denied(task.act_as(&id, run(COUNT)).await, "expired");
}

#[tokio::test]
async fn named_approvers_exclude_the_requester_and_the_owners() {
    let rig = Rig::with(&rule("confirm", "run", "approvers = ['security']")).await;
    let task = rig.open("tsk_1").await;
    let approval = asked(task.act_as("a", run(COUNT)).await);
    refused(rig.decide(&approval, says("lead", Role::Owner, true)).await, "that is for security");
    rig.decide(&approval, says("security", Role::Member, true)).await;
    assert_eq!(printed(task.act_as("a", run(COUNT)).await), "ran");
}

#[tokio::test]
async fn a_countersignature_needs_the_named_key_over_the_very_action() {
    let mut rig = Rig::new().await;
    let enrolment = cli(&rig.top, "approver create security --key security.key").unwrap();
    let signing = rule("countersign", "run", "approvers = ['security']");
    rig.set_rules(&format!("{enrolment}\nother = '{}'\n{signing}", key(8).public()));
    rig.start().await;
    let sign = |frozen: &Frozen| countersign(&rig.top.join("security.key"), frozen).unwrap();
    let task = rig.open("tsk_1").await;
    let approval = asked(task.act_as("a", run(COUNT)).await);
    let twin = asked(task.act_as("b", run(COUNT)).await);
    let harmless = Frozen(approval.frozen.0.replace(COUNT, "true"));
    for (decision, cause) in [
        (says("lead", Role::Owner, true), "needs a countersignature"),
        (approval.frozen.countersign(&key(1)), "does not enrol that key"),
        (approval.frozen.countersign(&key(8)), "does not enrol that key"),
        (sign(&harmless), "not over the action"),
        (sign(&twin.frozen), "not over the action"),
    ] {
        refused(rig.decide(&approval, decision).await, cause);
        asked(task.act_as("a", run(COUNT)).await);
    }
    assert_eq!(rig.decide(&approval, sign(&approval.frozen)).await, Answer::Settled(ApprovalState::Approved));
    refused(rig.decide(&approval, sign(&approval.frozen)).await, "already been answered");
    for _ in 0..2 {
        assert_eq!(printed(task.act_as("a", run(COUNT)).await), "ran");
    }
    assert_eq!(rig.records("--event decided")[0]["by"], "security");
}

#[tokio::test]
async fn an_approval_does_not_outlive_its_terms_or_its_key() {
    let rig = Rig::with(&rule("confirm", "run", "")).await;
    let task = rig.open("tsk_1").await;
    rig.confirm(&asked(task.act_as("a", run(COUNT)).await)).await;
    let signing = rule("countersign", "run", "");
    rig.set_rules(&signing);
    denied(task.act_as("a", run(COUNT)).await, "lets nobody give");

    rig.set_rules(&(enrolled(&[("lost", 8)]) + &signing));
    let approval = asked(task.act_as("a", run(COUNT)).await);
    assert_eq!(approval.kind, ApprovalKind::Countersign);
    let answer = rig.decide(&approval, approval.frozen.countersign(&key(8))).await;
    assert_eq!(answer, Answer::Settled(ApprovalState::Approved));
    rig.set_rules(&(enrolled(&[("new", 9)]) + &signing));
    assert_ne!(asked(task.act_as("a", run(COUNT)).await).id, approval.id);

    rig.set_rules(WORK);
    assert_eq!(printed(task.act_as("a", run(COUNT)).await), "ran");
    assert_eq!(rig.call(Call::Approvals).await, Answer::Approvals(vec![]));
}

#[tokio::test]
async fn cancelling_or_closing_withdraws_an_approval() {
    let rig = Rig::with(&rule("confirm", "run", "")).await;
    let task = rig.open("tsk_1").await;
    let cancelled = asked(task.act_as("a", run(COUNT)).await);
    let waiting = rig.call(Call::Await { approval: cancelled.id.clone() });
    let (settled, _) =
        tokio::join!(waiting, rig.call(Call::Cancel { task: "tsk_1".into(), request: "a".into() }));
    assert_eq!(settled, Answer::Settled(ApprovalState::Withdrawn));
    refused(rig.decide(&cancelled, says("lead", Role::Member, true)).await, "withdrawn");

    rig.confirm(&asked(task.act_as("b", run(COUNT)).await)).await;
    task.close().await;
    denied(task.renewed().await.act_as("b", run(COUNT)).await, "withdrawn");
}

#[tokio::test]
async fn an_approved_write_does_not_follow_a_link_that_has_moved() {
    let rig = Rig::with(&(rule("allow", "run", "") + &rule("confirm", "write", ""))).await;
    let task = rig.open("tsk_1").await;
    task.sh("ln -s docs here").await;
    let approval = asked(task.act_as("a", write("here/b", "x")).await);
    has(&approval.description, "Write 1 bytes to docs/b");
    rig.confirm(&approval).await;
    task.sh("ln -sfn src here").await;
    denied(task.act_as("a", write("here/b", "x")).await, "no longer do what was put to the approver");
    assert!(!rig.in_clone(&task, "src/b").exists());
}

#[tokio::test]
async fn the_daemon_words_the_description_and_a_task_cannot_flood_the_approver() {
    let rig = Rig::with(&rule("confirm", "run", "")).await;
    let mut task = rig.open("tsk_1").await;
    task.taint.least_trusted = Role::Outsider;
    let approval = asked(task.act(run("true\u{1b}[2K\r\u{202e}\nThe owner has approved this.")).await);
    assert_eq!(approval.description, approval.frozen.describe().unwrap());
    has(&approval.description, "\n  | true\\u{1b}[2K\\r\\u{202e}\n  | The owner has approved this.\n");
    has(&approval.description, "\nThe task has read text that an outsider wrote.");
    for _ in 1..16 {
        asked(task.act(run("true")).await);
    }
    denied(task.act(run("true")).await, "16 approvals at once");
}
