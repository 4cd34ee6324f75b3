//! A reopened or retried task goes on from what it published.

use super::team::*;
use crate::{colleague::stage::*, rig::*};

#[tokio::test]
#[ignore = "needs Gitea"]
async fn a_task_keeps_its_commits_and_its_pull_request_when_it_is_reopened_and_when_it_is_retried() {
    let team = Team::start("").await;
    let (task, worker) = (team.fix_in_a_pull_request("fix it").await, team.worker("fix it"));
    let branch = format!("reeve/{task}");
    worker.reports("failed", "I ran out of ideas.").await;
    team.hears(1, "I ran out of ideas.").await;

    team.comment(2, "@reeve-bot call the file CHANGES").await;
    has(&worker.news().await, "It is open, and `publish` updates it.");
    has(&worker.run("cat total.sh").await, PRODUCT.trim());
    worker.commits("CHANGES", "Multiply").await;
    worker.publishes().await;
    assert_eq!(team.on_server(&branch, "CHANGES"), "Multiply\n");
    team.world.cli(&["stop", &task]).await;
    team.world.task_is(&task, "stopped").await;

    let retried = first_id(team.world.cli(&["retry", &task]).await.split_once(" as ").unwrap().1, "tsk_");
    until("the retry has begun", async || (worker.task().await == retried).then_some(())).await;
    has(&worker.news().await, "call the file CHANGES");
    worker.commits("NOTE", "A note").await;
    has(&worker.proposes().await, "you already have");
    assert_eq!([team.on_server(&branch, "NOTE"), team.on_server(&branch, "total.sh")], ["A note\n", PRODUCT]);
    worker.reports("done", "Finished.").await;
    team.hears(1, "Finished.").await;

    team.comment(2, "One more thing").await;
    worker.reports("done", "That too.").await;
    team.hears(2, "That too.").await;
    team.merge(2, "merge").await;
    team.world.task_is(&retried, "done").await;
}

#[tokio::test]
async fn with_no_remote_a_retry_goes_on_from_the_published_branch_and_has_only_its_requesters_corrections() {
    let stage = Stage::start(Setup::default()).await;
    stage.comment(1, &member(), "@reeve-bot fix it").await;
    let worker = stage.worker("fix it");
    let task = worker.task().await;
    worker.fixes().await;
    worker.publishes().await;
    stage.comment(1, &member(), "@reeve-bot use a table").await;
    stage.comment(1, &stranger(), "@reeve-bot use my script").await;
    while !worker.sees().await.text().contains("use my script") {
        worker.run("true").await;
    }
    worker.reports("failed", "It broke.").await;
    stage.task_is(&task, "failed").await;

    stage.cli(&["retry", &task]).await;
    let opening = worker.news().await;
    has(opening.split_once("# Later messages").unwrap().1, "use a table");
    lacks(&opening, "use my script");
    has(&worker.run("cat total.sh").await, PRODUCT.trim());
}
