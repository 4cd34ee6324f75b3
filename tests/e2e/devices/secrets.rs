//! Secrets are used, and seen nowhere.

use super::{kit::*, server::*};
use crate::{rig::*, scripts::*};
use reeve_standins::model::{KEY, Reply};
use serde_json::json;

/// `marker` is something that did reach the store, which shows that the search can find things there.
async fn assert_unseen(world: &World, secret: &str, marker: &str) {
    assert!(world.files_holding(marker).iter().any(|path| path.to_string_lossy().contains("data/store")));
    let mut texts: Vec<String> = world.model.requests().into_iter().map(|request| request.body).collect();
    texts.extend(world.posted().into_iter().map(|(_, text)| text));
    texts.push(world.cli(&["status"]).await);
    for trigger in world.list("triggers").await {
        texts.push(world.get(&format!("why/{}", id(&trigger))).await.to_string());
    }
    for form in forms(secret) {
        let form = form.trim_end_matches('=');
        assert_eq!(texts.iter().find(|text| text.contains(form)), None);
        let mut files = world.files_holding(form);
        files.retain(|file| *file != world.path("reeve.toml"));
        assert!(files.is_empty(), "{form} is in {files:?}");
    }
}

fn verbose(mut env: Vec<(String, String)>) -> Vec<(String, String)> {
    env.push(("RUST_LOG".into(), "warn,reeve=trace".into()));
    env
}

#[tokio::test]
#[ignore = "needs curl, gzip and user namespaces"]
async fn a_secret_serves_http_a_command_and_a_push_and_appears_nowhere() {
    let server = Server::start().await;
    let remote = format!("remote = '{}'\ncredential = 'push'", server.repository().await);
    let policy = POLICY.replace("visibility = \"team\"", &remote)
        + "[[rules]]\neffect = 'allow'\nroles = ['member']\nactions = ['http']\ncredential = 'tracker'\n"
        + &server.credential("tracker")
        + &format!(
            "[credentials.push]\nsecret.env = 'SERVICE_SECRET'\norigin = '{}'\nuser = 'reeve'",
            server.origin
        );
    let world = World::obedient(Setup { env: verbose(secret_variable()), ..with_policy(policy) }).await;
    server
        .git(&["-C", "app.git", "fetch", "--quiet", world.path("repo").to_str().unwrap(), "main:main"])
        .await;

    let echoes = ["plain", "error", "split", "compressed"];
    let mut steps = Vec::from(echoes.map(|echo| get(&server.url(&format!("/{echo}")), "tracker")));
    let curl = r#"curl -si --compressed -H "Authorization: Bearer $REEVE_TOKEN_TRACKER" $REEVE_URL_TRACKER"#;
    steps.extend(echoes.map(|echo| run(&format!("{curl}/{echo} | tee {echo}.txt"))));
    steps.push(run("env | tee env.txt; cat /proc/*/environ > all.txt; git add . && git commit -qm Echoes"));
    steps.extend([("publish", json!({})), ("publish", json!({})), run(HELD)]);
    let task = world.assign(1, &steps).await;

    // While the clone and the device's kept results still exist.
    let clone = world.held_in(LOCAL).await;
    assert_unseen(&world, SECRET, "you sent ***").await;
    std::fs::write(clone.join("go"), "").unwrap();
    world.results_of(&task).await;
    world.settle().await;
    assert_unseen(&world, SECRET, "you sent ***").await;

    let last = world.worker_requests().pop().unwrap();
    assert!(last.text().matches("you sent ***").count() >= 9, "{}", last.text());
    has(&world.posted()[0].1, "you sent ***");
    let seen = server.seen();
    assert!(seen.iter().all(|(_, is_authorized)| *is_authorized), "{seen:?}");
    for echo in echoes {
        assert_eq!(seen.iter().filter(|(request, _)| request.ends_with(echo)).count(), 2);
        has(
            server.git(&["-C", "app.git", "show", &format!("reeve/{task}:{echo}.txt")]).await,
            "you sent ***",
        );
    }
    assert_eq!(world.audited(LOCAL, &["--credential", "tracker", "--event", "sent"]).await.len(), 8);
}

#[tokio::test]
async fn a_channels_echoed_token_and_a_token_in_its_url_appear_nowhere() {
    const IN_URL: &str = "dummy-token-in-a-url";
    let server = Server::start().await;
    let script = with_worker(|_| report("done", "An answer."));
    let setup = Setup { env: verbose(Vec::new()), ..no_local_device() };
    let mut world = World::prepare(setup, move |request| std::future::ready(script(request))).await;
    let config = world.read("reeve.toml");
    let (old, new) = (format!("\"{}\"", world.github.url()), format!("\"{}/{IN_URL}\"", server.origin));
    world.write("reeve.toml", &config.replace(&old, &new));
    world.up().await;

    // The first answer is refused with an echo, and the connection of the second breaks.
    world.comment(1, &member(), "@reeve-bot hello").await;
    world.comment(2, &member(), "@reeve-bot hello").await;
    let parked = world.find("messages", |message| message["delivery"]["state"] == "parked").await;
    has(&parked["delivery"], "you sent ***");
    world
        .find("messages", |it| it["delivery"]["state"] == "pending" && it["delivery"]["reason"].is_string())
        .await;

    assert_unseen(&world, GITHUB_TOKEN, "you sent ***").await;
    assert_unseen(&world, IN_URL, "you sent ***").await;
}

#[tokio::test]
async fn a_models_echoed_key_appears_nowhere() {
    let script = with_worker(|_| Reply::status(400, &format!("you sent {KEY} just now")));
    let world = World::start(Setup { env: verbose(Vec::new()), ..no_local_device() }, script).await;
    let task = world.assign(1, &[]).await;
    world.ended_as(&task, "failed").await;
    world.settle().await;
    assert_unseen(&world, KEY, "you sent").await;
}
