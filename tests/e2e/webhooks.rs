//! What a running host makes of good and bad deliveries.

use crate::{rig::*, scripts::*};
use reeve_standins::{github::signature, model::Reply};
use serde_json::Value;
use std::{fs, path::Path};

async fn send(world: &World, event: &str, signature: &str, body: Vec<u8>) -> (u16, Value) {
    let request = world
        .http
        .post(world.hook())
        .header("x-github-event", event)
        .header("x-hub-signature-256", signature);
    let response = request.body(body).send().await.unwrap();
    (response.status().as_u16(), response.json().await.unwrap())
}

async fn send_signed(world: &World, event: &str, body: Vec<u8>) -> (u16, Value) {
    send(world, event, &signature(WEBHOOK_SECRET, &body), body).await
}

#[tokio::test]
async fn bad_deliveries_store_no_trigger() {
    let world = World::start(Setup::default(), with_worker(|_| report("done", "Done."))).await;
    let good = world.github.comment(&repo(), 1, &member(), "@reeve-bot hello").body.to_string().into_bytes();

    for wrong in [
        signature("another secret", &good),
        signature(WEBHOOK_SECRET, b"another body"),
        "sha256=".into(),
        String::new(),
    ] {
        assert_eq!(send(&world, "issue_comment", &wrong, good.clone()).await.0, 401);
    }
    let mut oversized = good.clone();
    oversized.resize((25 << 20) + 1, b' ');
    let (status, answer) = send_signed(&world, "issue_comment", oversized).await;
    assert_eq!((status, answer["error"].as_str()), (413, Some("The limit is 25 MiB.")));
    for malformed in [&good[..good.len() / 2], b"", b"[]", b"\xff\xfe"] {
        assert_eq!(send_signed(&world, "issue_comment", malformed.into()).await.0, 400);
    }
    let unsigned_chat = world.http.post(format!("{}/hooks/chat", world.url)).body("{}").send();
    assert_eq!(unsigned_chat.await.unwrap().status(), 404);
    assert!(world.list("triggers").await.is_empty() && world.list("skipped").await.is_empty());

    assert_eq!(send_signed(&world, "newly_invented", br#"{"action":"created"}"#.into()).await.0, 200);
    assert!(world.list("skipped").await[0]["reason"].as_str().unwrap().contains("newly_invented"));
    assert_eq!(send_signed(&world, "issue_comment", good).await.0, 200);
    assert_eq!(world.list("triggers").await.len(), 1);
}

/// The kind of trigger that each sample yields. All others are skipped.
const TRIGGERS: [(&str, &str); 15] = [
    ("check_run/completed", "ci"),
    ("check_run/completed.with-organization", "ci"),
    ("check_suite/completed", "ci"),
    ("issue_comment/created", "message"),
    ("issue_comment/created.with-installation", "message"),
    ("issue_comment/edited", "edit"),
    ("issues/opened", "message"),
    ("issues/opened.with-empty-body", "message"),
    ("issues/reopened", "reopened"),
    ("pull_request/closed", "closed"),
    ("pull_request/opened", "message"),
    ("pull_request_review/submitted", "review"),
    ("pull_request_review_comment/created", "message"),
    ("pull_request_review_comment/edited", "edit"),
    ("workflow_run/completed", "ci"),
];

#[tokio::test]
async fn every_real_sample_gets_its_outcome() {
    let samples = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/samples/github");
    let Ok(folders) = fs::read_dir(&samples) else {
        return eprintln!("skipped: {} is absent", samples.display());
    };
    let world = World::start(Setup::default(), |_| Reply::default()).await;
    let (mut yielded, mut skipped) = (0, 0);
    for folder in folders.map(Result::unwrap).filter(|entry| entry.path().is_dir()) {
        let event = folder.file_name().into_string().unwrap();
        for file in fs::read_dir(folder.path()).unwrap().map(Result::unwrap) {
            let name = format!("{event}/{}", file.file_name().display()).replace(".payload.json", "");
            let (status, outcome) = send_signed(&world, &event, fs::read(file.path()).unwrap()).await;
            assert_eq!(status, 200, "{name}: {outcome}");
            let counts = ["triggers", "skipped"].map(|list| outcome[list].as_array().unwrap().len());
            let Some((_, kind)) = TRIGGERS.iter().find(|(sample, _)| *sample == name) else {
                assert_eq!(counts, [0, 1], "{name}");
                skipped += 1;
                continue;
            };
            assert_eq!(counts, [1, 0], "{name}");
            let trigger =
                &world.get(&format!("why/{}", outcome["triggers"][0].as_str().unwrap())).await["trigger"];
            assert_eq!(trigger["kind"], *kind, "{name}");
            assert_eq!(trigger["role"], if *kind == "ci" { "service" } else { "outsider" }, "{name}");
            assert_eq!(fates(trigger), ["unaddressed"], "{name}");
            yielded += 1;
        }
    }
    assert_eq!((yielded, world.list("skipped").await.len()), (TRIGGERS.len(), skipped));
    assert!(world.model.requests().is_empty() && world.posted().is_empty());
}
