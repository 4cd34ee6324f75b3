//! One task through three templates, in a real host with its daemon.

use super::kit::Plugin;
use crate::{rig::*, scripts::*};
use axum::{Json, Router, http::HeaderMap, http::StatusCode, routing::post};
use reeve_standins::{github::signature, model::Request};
use serde_json::{Value, json};
use std::sync::{Arc, Mutex};
use tokio::net::TcpListener;

const TOKEN: &str = "dummy-rooms-token";

/// The service that the channel's template speaks to. Returns its URL and what was posted.
async fn rooms() -> (String, Arc<Mutex<Vec<Value>>>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (url, posted) =
        (format!("http://{}", listener.local_addr().unwrap()), Arc::<Mutex<Vec<Value>>>::default());
    let kept = posted.clone();
    let messages = async move |headers: HeaderMap, Json(message): Json<Value>| {
        if headers.get("authorization").is_none_or(|value| *value != format!("Bearer {TOKEN}")) {
            return Err(StatusCode::UNAUTHORIZED);
        }
        kept.lock().unwrap().push(message);
        Ok("posted")
    };
    tokio::spawn(axum::serve(listener, Router::new().route("/messages", post(messages))).into_future());
    (url, posted)
}

fn count(request: &Request) -> reeve_standins::model::Reply {
    let count = ("count_words", json!({ "path": "notes.txt" }));
    calls_then_done(request, &[count.clone(), ("plan", json!({ "steps": "Count." })), count])
}

#[tokio::test]
#[ignore = "needs componentize-py and jco"]
async fn a_python_channel_brings_a_task_that_a_python_worker_finishes_with_a_typescript_tool() {
    let templates = [("channel", "python"), ("worker", "python"), ("tool", "typescript")];
    let plugins = templates.map(|(kind, language)| Plugin::from_template(kind, language));
    let (url, posted) = rooms().await;
    let setup = Setup {
        config: "[plugins]\ndevelopment = true\n[people.writer]\nrole = 'member'\naccounts = []\n".into(),
        files: vec![("notes.txt".into(), "eins zwei 三\nfour five\n".into())],
        env: vec![("ROOMS_TOKEN".into(), TOKEN.into())],
        ..Setup::default()
    };
    warm_cache().await;
    let script = with_worker(count);
    let mut world = World::prepare(setup, move |request| std::future::ready(script(request))).await;
    for plugin in &plugins {
        world.cli(&["plugin", "install", plugin.folder.to_str().unwrap(), "--yes"]).await;
    }
    let tables = format!(
        r#"
[channels.rooms]
plugin = "channel-python"
url = "{url}"
webhook_secret.env = "WEBHOOK_SECRET"
token.env = "ROOMS_TOKEN"

[workers.worker]
plugin = "worker-python"
prompt = "You run in Python."

[tools.words]
plugin = "tool-typescript"
"#
    );
    world.write(
        "reeve.toml",
        &(world.read("reeve.toml").replace("accounts = []", "accounts = ['rooms:u1']") + &tables),
    );
    world.up().await;

    let body = json!({ "id": "m1", "room": "ops", "user": "u1", "text": "@reeve How long are the notes?" })
        .to_string();
    let signed = signature(WEBHOOK_SECRET, body.as_bytes()).replace("sha256=", "");
    let webhook = world.http.post(format!("{}/hooks/rooms", world.url)).header("X-Signature", signed);
    assert_eq!(webhook.body(body).send().await.unwrap().status(), 200);
    world.find("tasks", |task| task["state"] == "done").await;
    world.settle().await;

    let answer = posted.lock().unwrap().last().unwrap().clone();
    assert_eq!(answer["room"], "ops");
    for words in ["Call `plan` first.", "Words in notes.txt: 5"] {
        assert!(answer["text"].as_str().unwrap().contains(words), "{answer}");
    }
    assert!(world.worker_requests().iter().all(|request| request.system == "You run in Python."));
    assert!(world.cli(&["audit", "list"]).await.contains("notes.txt"));
    world.stop().await;
}
