//! The generic webhook.

mod recipes;
pub mod service;

use crate::rig::*;
use reeve_standins::github::signature;
use serde_json::Value;
use service::*;

const PAGE: &str = include_str!("../../../../docs/channels/webhook.md");
const SECRET: &str = "dummy-hook-secret";

async fn start(config: &str) -> World {
    world(config, &[("HOOK_SECRET", SECRET)]).await
}

fn hmac(secret: &str, signed: &str) -> String {
    signature(secret, signed.as_bytes()).replace("sha256=", "")
}

async fn send(world: &World, name: &str, headers: &[(&str, &str)], body: &str) -> (u16, Value) {
    let request = world.http.post(format!("{}/hooks/{name}", world.url)).body(body.to_owned());
    let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
    let response = request.send().await.unwrap();
    (response.status().as_u16(), response.json().await.unwrap())
}

async fn send_signed(world: &World, secret: &str, time: i64, body: &str) -> (u16, Value) {
    let signature = hmac(secret, &format!("{time}:{body}"));
    send(world, "jobs", &[("x-timestamp", &time.to_string()), ("x-signature", &signature)], body).await
}

#[tokio::test]
async fn the_first_steps_of_the_page_lead_to_an_answer() {
    let world = start(&first_steps(PAGE, "failed-jobs")).await;
    let mut shell = tokio::process::Command::new("sh");
    shell.args(["-ec", block(PAGE, "sh", "curl")]).env_clear().env("PATH", std::env::var_os("PATH").unwrap());
    printed(shell.envs([("HOOK_SECRET", SECRET), ("REEVE_URL", &world.url)]).output().await.unwrap())
        .unwrap();
    assert_answered_for_the_member(&world, "The nightly build failed").await;
}

#[tokio::test]
async fn only_a_fresh_signature_counts_and_an_answer_needs_a_place() {
    let config = first_steps(PAGE, "failed-jobs").replace("answer_in = \"team\"", "fields.author = \"{by}\"");
    let world = start(&config).await;
    let (now, body) = (jiff::Timestamp::now().as_second(), r#"{"text": "It failed", "by": "1"}"#);
    for (secret, time) in [("another", now), (SECRET, now - 3600), (SECRET, now + 3600)] {
        assert_eq!(send_signed(&world, secret, time, body).await.0, 401);
    }
    let (time, old) = (now.to_string(), hmac(SECRET, &format!("{}:{body}", now - 3600)));
    for signature in [old, hmac(SECRET, body), SECRET.into(), String::new()] {
        assert_eq!(
            send(&world, "jobs", &[("x-timestamp", &time), ("x-signature", &signature)], body).await.0,
            401
        );
    }
    assert_eq!(send_signed(&world, SECRET, now, "{").await.0, 400);
    assert!(world.list("triggers").await.is_empty());

    for time in [now, now + 1] {
        assert_eq!(send_signed(&world, SECRET, time, body).await.0, 200);
    }
    let parked = world.find("messages", |message| message["delivery"]["state"] == "parked").await;
    assert!(parked.to_string().contains("name a destination in its `answer_in`"), "{parked}");
    let triggers = world.list("triggers").await;
    let from_jobs: Vec<_> = triggers.iter().filter(|trigger| trigger["kind"] == "notice").collect();
    assert_eq!((from_jobs.len(), &from_jobs[0]["role"]), (1, &"service".into()));
}

#[tokio::test]
async fn a_faulty_template_stops_the_host_with_its_line() {
    let config = block(PAGE, "toml", "[channels.gitlab]").replace("{project.id}", "{project..id}");
    let error = refusal(&config, &[("HOOK_SECRET", SECRET)]).await;
    assert!(error.contains("channels.gitlab.fields.thread: the path `project..id`"), "{error}");
}
