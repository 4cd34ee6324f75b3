//! GitHub's own payloads, into a host on sled and into a route that only verifies and parses them.

use crate::{measure::*, rig::*, webhooks};
use axum::{
    body::Bytes,
    http::{HeaderMap, StatusCode},
    serve::ListenerExt,
};
use hmac::{Hmac, KeyInit, Mac};
use serde_json::Value;
use std::{collections::HashSet, fs, path::Path};
use tokio::{net::TcpListener, runtime::Runtime};

/// Each becomes a trigger. With it is the object whose id tells one such event from another.
const PAYLOADS: [(&str, &str, &str); 5] = [
    ("issue_comment", "created", "comment"),
    ("issues", "opened", "issue"),
    ("pull_request", "opened", "pull_request"),
    ("pull_request_review", "submitted", "review"),
    ("pull_request_review_comment", "created", "comment"),
];
const FILTER: &str = r#"
[filters.team]
plugin = "rules"
rules = [
  { verdict = "pass", mention = true },
  { verdict = "drop", source = "github", pattern = "(?i)^(lgtm|thanks)", reason = "chatter" },
  { verdict = "accept", group = ["team/app", "team/api"], kind = "ci" },
]"#;
const ROUNDS: usize = 5;
const PER_ROUND: usize = 10_000;

async fn verify_and_parse(headers: HeaderMap, body: Bytes) -> Result<(), StatusCode> {
    let given = &headers["x-hub-signature-256"].as_bytes()["sha256=".len()..];
    let mac = Hmac::<sha2::Sha256>::new_from_slice(WEBHOOK_SECRET.as_bytes()).unwrap().chain_update(&body);
    mac.verify_slice(&data_encoding::HEXLOWER.decode(given).unwrap()).or(Err(StatusCode::UNAUTHORIZED))?;
    serde_json::from_slice::<Value>(&body).map(drop).or(Err(StatusCode::BAD_REQUEST))
}

#[tokio::test]
#[ignore = "a benchmark"]
async fn slowly_real_payloads() {
    let samples = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/samples/github");
    let samples = std::env::var_os("REEVE_GITHUB_PAYLOADS").map_or(samples, Into::into);
    if !samples.exists() {
        return println!("skipped the payloads: {} is absent", samples.display());
    }
    let mut payloads = PAYLOADS.map(|(event, action, _)| -> Value {
        serde_json::from_slice(&fs::read(samples.join(format!("{event}/{action}.payload.json"))).unwrap())
            .unwrap()
    });
    // For a review with no words of its own, the channel would ask GitHub for its comments.
    payloads[3]["review"]["body"] = "Two small things, and then this is good to go.".into();
    let mut request = |number: usize| {
        let ((event, _, object), payload) = (PAYLOADS[number % 5], &mut payloads[number % 5]);
        payload[object]["id"] = number.into();
        let thread = if payload["issue"].is_object() { "issue" } else { "pull_request" };
        // Two threads for each five events: an issue with a comment, and a pull request with a review.
        payload[thread]["number"] = (1 + number / 5 * 2 + usize::from(thread == "issue")).into();
        webhooks::request(event, payload)
    };

    let world =
        World::start(Setup { config: FILTER.into(), ..Setup::default() }, |_| Default::default()).await;
    let (floor_threads, listener) =
        (Runtime::new().unwrap(), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let floor_url = listener.local_addr().unwrap().to_string();
    listener.set_nonblocking(true).unwrap();
    floor_threads.spawn(async {
        let listener = TcpListener::from_std(listener).unwrap().tap_io(|tcp| tcp.set_nodelay(true).unwrap());
        axum::serve(
            listener,
            axum::Router::new().route("/hooks/github", axum::routing::post(verify_and_parse)),
        )
        .await
    });

    let (mut ours, mut floors, mut triggers, mut bytes) = (Vec::new(), Vec::new(), HashSet::new(), 0);
    for round in 0..ROUNDS {
        let requests: Vec<_> = (round * PER_ROUND..).take(PER_ROUND).map(&mut request).collect();
        bytes += requests.iter().map(Vec::len).sum::<usize>();
        rest(world.process()).await;
        floors.push(webhooks::send_all(&floor_url, &requests).await.0);
        let (time, answers) = webhooks::send_all(&world.url, &requests).await;
        ours.push(time);
        let trigger =
            |answer: &String| serde_json::from_str::<Value>(answer).unwrap()["triggers"][0].to_string();
        triggers.extend(answers.iter().map(trigger));
    }
    floor_threads.shutdown_background();
    assert_eq!(triggers.len(), ROUNDS * PER_ROUND);
    let [ours, floor] = [ours, floors].map(|times| PER_ROUND as f64 / median(&times).as_secs_f64());
    let work =
        format!("GitHub payloads of {} KB, durably accepted and filtered", bytes / triggers.len() / 1000);
    let beside = format!("verified and parsed only {floor:.0}/s");
    row(&work, format!("{ours:.0}/s"), beside, ours / floor, Target::AtLeast(0.25));
}
