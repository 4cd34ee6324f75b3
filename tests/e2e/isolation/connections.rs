//! Callers that send little or nothing, to the test's own host.

use crate::{colleague::stage::*, rig::*};
use futures_util::future::join_all;
use std::time::Duration;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

async fn connect(world: &World, sent: &[u8]) -> TcpStream {
    let mut stream = TcpStream::connect(world.url.trim_start_matches("http://")).await.unwrap();
    // The host may have closed it already.
    let _ = stream.write_all(sent).await;
    stream
}

/// What the host said before it closed the connection.
async fn last_words(mut stream: TcpStream) -> String {
    let mut said = Vec::new();
    let _ = tokio::time::timeout(Duration::from_secs(50), stream.read_to_end(&mut said)).await.unwrap();
    String::from_utf8(said).unwrap()
}

fn unfinished_upload(bytes: usize) -> Vec<u8> {
    let head = format!("POST /hooks/github HTTP/1.1\r\nhost: reeve\r\ncontent-length: {}\r\n\r\n", bytes + 1);
    [head.into_bytes(), vec![b' '; bytes]].concat()
}

#[tokio::test]
async fn stalled_callers_are_dropped_and_shut_nobody_out() {
    let stage = Stage::start(bare("")).await;
    let events =
        stage.http.get(format!("{}/api/v1/events", stage.url)).bearer_auth(stage.read("data/api.token"));
    let mut events = events.send().await.unwrap();

    let (mut uploads, upload) = (Vec::new(), unfinished_upload(20 << 20));
    for _ in 0..8 {
        uploads.push(connect(&stage, &upload).await);
    }
    let silent = connect(&stage, b"").await;
    let half_a_head = connect(&stage, b"GET /healthz HTTP/1.1\r\n").await;
    let idle = connect(&stage, b"GET /healthz HTTP/1.1\r\nhost: reeve\r\n\r\n").await;
    stage.comment(1, &member(), "Still there?").await;

    // Only those that fit in memory are kept until they time out.
    let answers = join_all(uploads.into_iter().map(last_words)).await;
    let timed_out = answers.iter().filter(|answer| answer.contains("nothing arrived for")).count();
    assert!((1..=3).contains(&timed_out), "{answers:?}");
    has(&join_all([idle, silent, half_a_head].map(last_words)).await[0], "200 OK");

    stage.comment(2, &member(), "And now?").await;
    let trigger = stage.trigger("And now?").await;
    while !String::from_utf8_lossy(&events.chunk().await.unwrap().unwrap()).contains(id(&trigger)) {}
}

#[tokio::test]
async fn past_the_limit_on_connections_the_oldest_anonymous_one_gives_way() {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    let limit = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: limit.current.map(|files| files.max(4096)), ..limit })
        .unwrap();
    let stage = Stage::start(Setup::default()).await;
    let oldest = connect(&stage, &unfinished_upload(1)).await;
    let mut crowd = Vec::new();
    for _ in 0..1100 {
        crowd.push(connect(&stage, b"").await);
    }
    assert_eq!(last_words(oldest).await, "");
    stage.comment(1, &member(), "@reeve-bot add up").await;
    has(&stage.worker("add up").run("echo $((6 * 7))").await, "42");
}
