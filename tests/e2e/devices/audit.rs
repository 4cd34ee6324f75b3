//! The log of a real task, and the host's checkpoint of it.

use super::{kit::*, remote::Remote};
use crate::{rig::*, scripts::run};
use reeve_protocol::Digest;
use serde_json::json;

fn cut_last_line(world: &World, log: &str) {
    world.write(log, &format!("{}\n", world.read(log).trim_end().rsplit_once('\n').unwrap().0));
}

#[tokio::test]
async fn records_name_the_task_its_requester_its_trigger_and_the_component() {
    let rule = "[[rules]]\nname = 'no keys'\neffect = 'deny'\nactions = ['write']\npaths = ['*.key']\ninstead = 'Ask.'";
    let world = World::obedient(with_policy(format!("{POLICY}{rule}"))).await;
    let task =
        world.assign(1, &[run("true"), ("write_file", json!({ "path": "a.key", "content": "" }))]).await;
    let ended = world.ended_as(&task, "done").await;
    has(&ended["summary"], "(no keys)");
    has(&ended["summary"], "Ask.");
    world.wait_for_record(LOCAL, &task, "closed").await;

    let records = world.audited(LOCAL, &["--task", &task]).await;
    assert!(records.iter().all(|it| it["requester"] == "member" && it["trigger"] == ended["trigger"]));
    let digest = Digest::of(include_bytes!("../../../plugins/dist/workspace.wasm")).to_string();
    let by_tool = records
        .iter()
        .filter(|it| it["component"]["digest"].as_str().is_some_and(|it| it.ends_with(&digest)));
    let events: Vec<_> = by_tool.map(|record| record["event"].as_str().unwrap()).collect();
    assert_eq!(events, ["narrowed", "used", "finished", "narrowed", "denied"]);
    let csv = world.cli(&["audit", "export", "--format", "csv", "--component", "workspace.run"]).await;
    assert_eq!(csv.lines().filter(|line| line.contains(&digest) && line.contains(&task)).count(), 3);
}

#[tokio::test]
async fn verify_finds_the_stopped_hosts_checkpoint_and_fails_on_a_cut_log() {
    let mut world = World::obedient(Setup::default()).await;
    let task = world.assign(1, &[run("true")]).await;
    world.results_of(&task).await;
    world.wait_for_record(LOCAL, &task, "closed").await;
    world.cli(&["grants", "list"]).await;
    world.stop().await;
    has(world.cli(&["audit", "verify"]).await, "A checkpoint covers all of them.");

    // A copy has none of the daemon's own files, so only the host's checkpoint can tell.
    world.write("data/copy/audit.jsonl", &world.read("data/device/audit.jsonl"));
    cut_last_line(&world, "data/copy/audit.jsonl");
    has(world.try_cli(&["audit", "verify", "--dir", "data/copy"]).await.unwrap_err(), "fails verification");
    cut_last_line(&world, "data/device/audit.jsonl");
    has(world.try_cli(&["audit", "verify"]).await.unwrap_err(), "fails verification");
}

#[tokio::test]
async fn a_remote_log_is_verified_against_the_file_that_the_host_keeps() {
    let mut world = World::obedient(no_local_device()).await;
    let mut laptop = Remote::start(&world, "laptop", POLICY).await;
    let task = world.assign(1, &[run("true")]).await;
    world.wait_for_record(&laptop.dir, &task, "closed").await;
    world.cli(&["grants", "list"]).await;
    let checkpoint = format!("data/checkpoints/{}.json", laptop.id(&world).await.as_str().unwrap());
    laptop.kill(&world).await;
    world.stop().await;

    world.write("copy/audit.jsonl", &world.read("laptop/device/audit.jsonl"));
    let verify = ["audit", "verify", "--dir", "copy", "--checkpoint", &checkpoint];
    has(world.cli(&verify).await, "A checkpoint covers all of them.");
    cut_last_line(&world, "copy/audit.jsonl");
    has(world.cli(&verify[..4]).await, "No checkpoint was found");
    has(world.try_cli(&verify).await.unwrap_err(), "fails verification");
}
