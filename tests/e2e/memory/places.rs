//! A private repository that somebody outside the organisation reads.

use super::*;
use crate::colleague::stage::{Stage, bare, has, lacks};

const SECRET: &str = "the merger closes in May";
const SHARED: &str = "[places]\n'https://github.example/Team/Portal.git' = 'shared'\n";

fn portal() -> Repository {
    Repository { is_of_organisation: true, ..Repository::private(3, "team/portal") }
}

async fn restart_with(world: &mut World, places: &str) {
    world.stop().await;
    world.write("reeve.toml", &(world.read("reeve.toml") + places));
    world.up().await;
}

#[tokio::test]
async fn a_shared_repository_finds_nothing_of_another_and_the_team_finds_both() {
    let mut team = Puppets::start().await;
    team.mention(&repo(), &member(), SECRET, &[delegate()]).await;
    let task = team.world.list("tasks").await.remove(0);
    // A colleague who is missing from `[people]` changes nothing.
    team.mention(&portal(), &stranger(), "hello", &[]).await;
    has(team.mention(&portal(), &member(), "look", &[search("merger")]).await[0].as_ref().unwrap(), SECRET);

    restart_with(&mut team.world, SHARED).await;
    let before = team.world.model.requests().len();
    team.plant(&portal(), "the portal's merger is of two forms").await;
    let ids = ["id", "trigger", "thread"].map(|field| recall(task[field].as_str().unwrap()));
    for first in [vec![search("merger")], vec![delegate(), search_memory("merger")]] {
        let results = team.mention(&portal(), &member(), "look", &[first, ids.to_vec()].concat()).await;
        has(results[0].as_ref().unwrap(), "two forms");
        assert!(results.len() == 4 && results[1..].iter().all(Result::is_err), "{results:?}");
    }
    team.world.model.requests()[before..].iter().for_each(|request| lacks(&request.body, "closes in May"));

    let found = team.mention(&repo(), &member(), "look", &[search("merger")]).await.remove(0).unwrap();
    assert!(found.contains(SECRET) && found.contains("two forms"), "{found}");
}

#[tokio::test]
async fn an_outside_collaborator_makes_a_repository_shared_until_the_configuration_says_otherwise() {
    let mut team = Puppets::start().await;
    team.world.github.add_outside_collaborator(&portal(), &stranger());
    team.mention(&repo(), &member(), SECRET, &[delegate()]).await;
    team.mention(&portal(), &stranger(), "hello", &[]).await;
    let look = async |team: &Puppets| {
        team.mention(&portal(), &member(), "look", &[search("merger")]).await.remove(0).unwrap()
    };
    has(&look(&team).await, "Nothing that you may read");
    has(&team.world.get("admin-log").await.to_string(), "github.example/team/portal");

    restart_with(&mut team.world, "[places]\n'github.example/team/portal' = 'team'\n").await;
    has(&look(&team).await, SECRET);
}

#[tokio::test]
async fn a_task_whose_place_turns_out_to_be_shared_needs_a_release_and_reads_its_thread() {
    let mut stage = Stage::start(bare("")).await;
    let say = async |stage: &Stage, text: &str| {
        stage.deliver(&stage.github.comment(&portal(), 1, &member(), text)).await;
    };
    stage.comment(1, &member(), SECRET).await;
    say(&stage, "@reeve-bot first").await;
    has(&stage.worker("first").call("search_memory", json!({ "query": "merger" })).await, SECRET);
    stage.worker("first").reports("question", "Shall I go on?").await;
    stage.settle().await;

    restart_with(&mut stage.world, SHARED).await;
    let before = stage.router_requests().len();
    say(&stage, "@reeve-bot yes").await;
    stage.worker("first").reports("done", SECRET).await;
    let approval = stage.find("approvals", |_| true).await;
    stage.cli(&["approve", id(&approval), "--deny"]).await;
    stage.posted_with("was not released").await;
    lacks(&stage.said().await.concat(), SECRET);
    stage.router_requests()[before..].iter().for_each(|request| lacks(&request.body, SECRET));

    stage.deliver(&stage.github.comment(&portal(), 1, &stranger(), "@reeve-bot second")).await;
    has(&stage.worker("second").news().await, "Shall I go on?");
    stage.worker("second").reports("done", "Nothing else was read.").await;
    stage.posted_with("Nothing else was read.").await;
}

#[tokio::test]
async fn a_place_that_could_match_nothing_stops_the_start() {
    for place in ["team/portal", "github:team/portal", "slack:C0123"] {
        let setup = bare(&format!("[places]\n'{place}' = 'shared'"));
        let world = World::prepare(setup, async |_| Reply::default()).await;
        has(&world.try_cli(&["up"]).await.unwrap_err(), "a place is a repository's address");
    }
}
