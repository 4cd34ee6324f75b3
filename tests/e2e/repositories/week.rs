//! From an issue to its merge, and on to the next one.

use super::team::*;
use crate::colleague::stage::*;
use serde_json::json;

#[tokio::test]
#[ignore = "needs Gitea"]
async fn a_pull_request_gets_a_follow_up_and_a_resolved_conflict_and_the_next_issue_starts_from_its_merge() {
    // With two workspaces, and a Router that names the wrong one.
    let mut team = Team::start("\n[workspaces.other]\npath = \"{repo}\"").await;
    team.restart_with("[people.member]", "[people.member]\nemail = \"member@example.invalid\"").await;
    team.world.write("repo/UNPUSHED", "the owner's own\n");
    team.world.git(&["add", "."]);
    team.world.git(&["commit", "--quiet", "--message", "Not for the team"]);
    let unpushed = team.world.git(&["rev-parse", "HEAD"]);

    let request = "fix the totals workspace=other";
    let (task, worker) = (team.fix_in_a_pull_request(request).await, team.worker(request));
    let base = team.server_git(&["rev-parse", "--short=7", "origin/main"]);
    has(worker.sees().await.messages[0].text(), base.trim());
    lacks(&worker.run("ls; git log --all --oneline").await, "UNPUSHED");
    lacks(&worker.run(&format!("git cat-file -p {unpushed}")).await, "Exit status 0");
    worker.reports("done", "It is in a pull request.").await;
    team.hears(1, "It is in a pull request.").await;
    let branch = format!("reeve/{task}");
    let message = team.server_git(&["log", "-1", &format!("origin/{branch}")]);
    has(&message, "Co-authored-by: member <member@example.invalid>");

    team.comment(2, "Add a changelog too").await;
    has(&worker.news().await, "Add a changelog too");
    worker.commits("CHANGES", "Multiply").await;
    worker.publishes().await;
    worker.reports("done", "Added the changelog.").await;
    team.hears(2, "Added the changelog.").await;
    assert_eq!(team.on_server(&branch, "CHANGES"), "Multiply\n");

    team.member_pushes("main", "main", ("total.sh", "echo $(($1 + $2)) # in cents\n"));
    team.comment(2, "@reeve-bot this has a conflict now").await;
    worker.call("fetch_origin", json!({})).await;
    has(&worker.run("git merge origin/main").await, "CONFLICT");
    worker.commits("total.sh", "echo $(($1 * $2)) # in cents").await;
    worker.publishes().await;
    worker.reports("done", "Resolved.").await;
    team.hears(2, "Resolved.").await;
    team.merge(2, "squash").await;
    team.world.task_is(&task, "done").await;

    let second = team.issue("@reeve-bot show the totals").await;
    let next = team.worker("show the totals");
    has(&next.run("cat total.sh CHANGES").await, "echo $(($1 * $2)) # in cents\nMultiply");
    next.reports("done", "Shown.").await;
    team.hears(second, "Shown.").await;

    // Its branch is still on the server, and the squashed commit does not descend from it.
    team.comment(2, "@reeve-bot add a note as well").await;
    worker.commits("NOTE", "A note").await;
    has(&worker.proposes().await, "/owner/app/pulls/4");
    let branch = team.pull(4).await["head"]["ref"].as_str().unwrap().to_owned();
    assert_eq!(
        team.server_git(&["diff", "--name-only", &format!("origin/main...origin/{branch}")]),
        "NOTE\n"
    );

    lacks(&team.server_git(&["log", "--all", "--format=%H %s"]), "Not for the team");
    assert!(team.world.model.requests().iter().all(|request| !request.body.contains("Not for the team")));
    assert_eq!(team.world.list("approvals").await.len(), 0);
}

#[tokio::test]
#[ignore = "needs Gitea"]
async fn a_task_on_a_named_branch_opens_its_pull_request_against_that_branch() {
    let team = Team::start("").await;
    team.member_pushes("main", "release-1", ("VERSION", "1\n"));
    team.fix_in_a_pull_request("backport it branch=release-1").await;
    has(&team.worker("backport it").run("cat VERSION").await, "Exit status 0.\n1");
    let pull = team.pull(2).await;
    assert_eq!(pull["base"]["ref"], "release-1");
    assert_eq!(team.on_server(pull["head"]["ref"].as_str().unwrap(), "total.sh"), PRODUCT);
}
