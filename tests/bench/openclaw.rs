//! Reeve and OpenClaw, each with one channel and an instant model: the start, idle memory, a reply,
//! and the size of the first request.

use crate::{measure::*, replies, rig::*};
use axum::{body::Bytes, serve::ListenerExt};
use serde_json::{Value, json};
use std::{
    fs,
    process::Stdio,
    sync::{Arc, OnceLock},
    time::Duration,
};
use tokio::process::{Child, Command};

/// From ready until memory is read.
const IDLE: Duration = Duration::from_secs(20);
const TOKEN: &str = "a-dummy-token-for-the-gateway-000";

struct Figures {
    start: Duration,
    idle: Memory,
    reply: Duration,
    request_bytes: usize,
}

async fn until_ready(world: &World, url: &str) {
    let ready = async {
        while !world.http.get(url).send().await.is_ok_and(|answer| answer.status().is_success()) {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(240), ready).await.expect("it never became ready");
}

async fn reeve(world: &mut World) -> Figures {
    world.stop().await;
    let (mut starts, health) = (Vec::new(), format!("{}/healthz", world.url));
    let up = || world.command().arg("up").stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    let mut host: Option<Child> = None;
    for _ in 0..5 {
        if let Some(host) = &mut host {
            terminate(host).await;
        }
        starts.push(
            timed(async {
                host = Some(up());
                until_ready(world, &health).await
            })
            .await,
        );
    }
    tokio::time::sleep(IDLE).await;
    let idle = Memory::of(host.as_ref().unwrap().id().unwrap());
    let reply = median(&replies::times(world, 1..101).await);
    terminate(&mut host.unwrap()).await;
    Figures { start: median(&starts), idle, reply, request_bytes: world.model.requests()[0].body.len() }
}

/// It checks nothing, since the strict one knows only the requests that Reeve makes. Returns its URL.
async fn serve_pongs(first_request_bytes: Arc<OnceLock<usize>>) -> String {
    let chunk = |delta: Value, end: Value| {
        let choice = json!({ "index": 0, "delta": delta, "finish_reason": end });
        json!({ "id": "pong", "object": "chat.completion.chunk", "model": "scripted", "choices": [choice] })
    };
    let said = chunk(json!({ "role": "assistant", "content": "pong" }), Value::Null);
    let events = format!("data: {said}\n\ndata: {}\n\ndata: [DONE]\n\n", chunk(json!({}), "stop".into()));
    let answer = async move |request: Bytes| {
        first_request_bytes.get_or_init(|| request.len());
        ([("content-type", "text/event-stream")], events)
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/v1", listener.local_addr().unwrap());
    let listener = listener.tap_io(|tcp| tcp.set_nodelay(true).unwrap());
    tokio::spawn(axum::serve(listener, axum::Router::new().fallback(answer)).into_future());
    url
}

async fn openclaw(world: &World) -> Figures {
    let (request_bytes, port) = (Arc::new(OnceLock::new()), free_port());
    let provider = json!({
        "baseUrl": serve_pongs(request_bytes.clone()).await, "apiKey": "dummy", "api": "openai-completions",
        "models": [{ "id": "scripted", "name": "scripted", "contextWindow": 200_000, "maxTokens": 1000 }],
    });
    let settings = json!({
        "update": { "checkOnStart": false },
        "gateway": {
            "mode": "local", "bind": "loopback", "port": port, "auth": { "mode": "token", "token": TOKEN },
            "http": { "endpoints": { "chatCompletions": { "enabled": true } } },
        },
        "agents": { "defaults": { "model": { "primary": "standin/scripted" } } },
        "models": { "providers": { "standin": provider } },
    });
    world.write("peer/.openclaw/openclaw.json", &settings.to_string());
    let (url, log) = (format!("http://127.0.0.1:{port}"), fs::File::create(world.path("host.log")).unwrap());
    let mut command = Command::new(peer("node/bin/node"));
    command.arg(peer("openclaw/node_modules/openclaw/openclaw.mjs")).arg("gateway");
    command.env_clear().env("HOME", world.path("peer")).current_dir(world.path("peer"));
    command.env("PATH", format!("{}:/usr/bin:/bin", peer("node/bin").display()));
    command.envs(
        ["OPENCLAW_DISABLE_BONJOUR", "OPENCLAW_NO_AUTO_UPDATE", "DO_NOT_TRACK"].map(|name| (name, "1")),
    );
    command.stdout(log.try_clone().unwrap()).stderr(log).kill_on_drop(true);

    let (mut gateway, ready) = (command.spawn().unwrap(), format!("{url}/readyz"));
    until_ready(world, &ready).await;
    terminate(&mut gateway).await;
    let start = timed(async {
        gateway = command.spawn().unwrap();
        until_ready(world, &ready).await
    })
    .await;
    tokio::time::sleep(IDLE).await;
    let (idle, mut times) = (Memory::of(gateway.id().unwrap()), Vec::new());
    for _ in 0..21 {
        let ping = json!({ "model": "openclaw", "messages": [{ "role": "user", "content": "ping" }] });
        let request = world.http.post(format!("{url}/v1/chat/completions")).bearer_auth(TOKEN).json(&ping);
        let exchange = async {
            let answer: Value = request.send().await.unwrap().json().await.unwrap();
            assert_eq!(answer["choices"][0]["message"]["content"], "pong", "{answer}");
        };
        times.push(timed(exchange).await);
    }
    terminate(&mut gateway).await;
    Figures { start, idle, reply: median(&times), request_bytes: *request_bytes.get().unwrap() }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "a benchmark"]
async fn slowly_beside_openclaw() {
    let interfaces = fs::read_to_string("/proc/net/route").unwrap();
    assert!(interfaces.lines().count() <= 1, "OpenClaw calls home, so it runs only where there is no route");
    let mut world = World::start(Setup::default(), |request| replies::pong(&request)).await;
    let (ours, theirs) = (reeve(&mut world).await, openclaw(&world).await);
    for (work, ours, theirs, times) in [
        ("Event to reply", ours.reply, theirs.reply, 30.0),
        ("Start to ready", ours.start, theirs.start, 50.0),
    ] {
        let beside = format!("OpenClaw {}", shown(theirs));
        row(work, shown(ours), beside, theirs.div_duration_f64(ours), Target::AtLeast(times));
    }
    let kilobytes = |figures: &Figures| figures.request_bytes as f64 / 1000.0;
    for (work, ours, theirs, unit, most) in [
        ("Idle memory, each page once", ours.idle.held, theirs.idle.held, "MB", 60.0),
        ("Idle memory, summed as `ps` shows it", ours.idle.summed, theirs.idle.summed, "MB", 60.0),
        ("The first request", kilobytes(&ours), kilobytes(&theirs), "KB", 10.0),
    ] {
        row(
            work,
            format!("{ours:.1} {unit}"),
            format!("OpenClaw {theirs:.0} {unit}"),
            ours,
            Target::AtMost(most),
        );
    }
}
