//! The whole way of one event: a signed mention, one instant model call, and the comment that answers it.

use crate::{measure::timed, rig::*};
use reeve_standins::model::{Reply, Request};
use serde_json::json;
use std::time::Duration;

pub fn pong(request: &Request) -> Reply {
    let reply =
        |reply: Reply, trigger| reply.and_call("reply", json!({ "trigger": trigger, "text": "pong" }));
    request.cards().into_iter().map(|card| card.trigger).fold(Reply::default(), reply)
}

/// One after another, each in a new thread.
pub async fn times(world: &World, threads: std::ops::Range<u64>) -> Vec<Duration> {
    let mut times = Vec::new();
    for thread in threads {
        let (mention, posted) =
            (world.github.comment(&repo(), thread, &member(), "@reeve-bot ping"), world.github.next_post());
        let exchange = async {
            let (comment, ()) = tokio::join!(posted, world.deliver(&mention));
            assert!(comment.number == thread && comment.body.ends_with("pong"), "{}", comment.body);
        };
        times.push(timed(exchange).await);
        // What follows a reply must not be part of the next one's time.
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
    times
}
