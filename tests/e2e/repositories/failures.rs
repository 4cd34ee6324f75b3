//! People learn the cause when the code cannot be had, and its age when it may be old.

use super::team::*;
use crate::{channels::gitea::forge::APP, colleague::stage::*, rig::*};
use serde_json::{Value, json};

#[tokio::test]
#[ignore = "needs Gitea"]
async fn an_unknown_branch_gives_its_name_and_a_failed_fetch_gives_the_codes_age_whatever_the_models_say() {
    let team = Team::start("").await;
    let number = team.issue("@reeve-bot start from branch=no-such-branch").await;
    team.hears(number, "no-such-branch").await;
    assert!(team.world.worker_requests().is_empty());

    team.world.chat("first", "look once").await;
    team.worker("look once").reports("done", "Looked.").await;
    team.world.find("messages", |message| message["text"] == "Looked.").await;
    team.world.chat("second", "look twice").await;
    let begun_fresh = team.worker("look twice");
    begun_fresh.sees().await;

    team.gitea.api(&team.owner, "DELETE", &format!("{APP}/collaborators/reeve-bot"), Value::Null).await;
    let failure = begun_fresh.call("fetch_origin", json!({})).await;
    begun_fresh.reports("done", "All is well.").await;
    let answer = async |start: &str| {
        let found =
            team.world.find("messages", |message| message["text"].as_str().unwrap().starts_with(start));
        found.await["text"].as_str().unwrap().split_once("\n\n").expect("a caveat").1.to_owned()
    };
    assert_eq!(answer("All is well.").await, failure.trim());

    team.world.chat("third", "look thrice").await;
    let begun_stale = team.worker("look thrice");
    let opening = begun_stale.news().await;
    begun_stale.reports("done", "Nothing to add.").await;
    let caveat = answer("Nothing to add.").await;
    has(&opening, &caveat);
    has(&caveat, "ago");
}

#[tokio::test]
#[ignore = "needs Gitea"]
async fn a_colleagues_branch_that_is_deleted_meanwhile_loses_no_commit() {
    let team = Team::start(FEATURE_BRANCHES).await;
    team.member_pushes("main", "feature/tax", ("tax.sh", "rate=19\n"));
    team.propose(&team.member, "feature/tax", "@reeve-bot mend the test").await;
    let worker = team.worker("mend the test");
    worker.fixes().await;
    team.member_does("DELETE", "/branches/feature/tax", Value::Null).await;
    // Gitea closes the pull request with it, which ends the task, and its work is saved on the device.
    team.hears(1, "since the pull request was closed").await;
    let saved = until("the work is saved", async || team.world.files("data/device/unpublished").pop()).await;
    has(&std::fs::read_to_string(saved).unwrap(), PRODUCT);
}
