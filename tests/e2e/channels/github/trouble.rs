//! A service that fails, and a flood on a polled source.

use super::{POLLED, has_answered, prepare};
use crate::{colleague::stage::*, rig::*};
use reeve_standins::model::Reply;
use serde_json::json;

#[tokio::test]
async fn stuck_replies_show_in_the_status_and_all_go_once_the_service_is_back() {
    let mut world = prepare("", &[]).await;
    world.up().await;
    world.github.break_paths("/comments", Some(500));
    for number in 1..=5 {
        world.comment(number, &member(), "@reeve-bot status").await;
    }
    let trouble = "Trouble with sending on the channel github: messages wait in 5 thread(s)";
    let status = until("the status shows them", async || {
        Some(world.cli(&["status"]).await).filter(|status| status.contains(trouble))
    })
    .await;
    has(&status, "Channel github: not working");
    has(&status, "with 500");
    has(&world.cli(&["chat", "status"]).await, trouble);

    // Left to itself, each would by now wait for 16 seconds or more.
    let attempts = async || world.github.statuses().iter().filter(|status| **status == 500).count();
    until("they were tried often", async || (attempts().await >= 25).then_some(())).await;
    let messages = world.list("messages").await;
    let latest = messages.iter().filter_map(|message| message["delivery"]["not_before"].as_i64()).max();
    assert!(latest.unwrap() <= jiff::Timestamp::now().as_millisecond() + 4000);

    world.github.break_paths("/comments", None);
    has_answered(&world, 5).await;
    world.settle().await;
    assert_eq!((world.posted().len(), &world.get("status").await["problems"]), (5, &json!({})));
}

#[tokio::test]
async fn a_flood_over_its_quota_holds_up_no_stop_and_is_not_lost() {
    const FLOOD: u64 = 230;
    let stage = Stage::with_router(Setup { channel: POLLED.into(), ..bare("") }, |_| None).await;
    stage.github.create_repository(&repo());
    until("it has started", async || stage.github.statuses().contains(&304).then_some(())).await;
    stage.comment(2, &member(), "@reeve-bot check the totals").await;
    stage.router().says(crate::scripts::delegate_all(&stage.router().sees().await)).await;
    let task = stage.worker("the totals").task().await;

    for count in 0..FLOOD {
        stage.github.comment(&repo(), 1, &stranger(), &format!("@reeve-bot noise {count}"));
    }
    stage.github.comment(&repo(), 2, &member(), "stop");
    stage.task_is(&task, "stopped").await;
    let last = format!("noise {}", FLOOD - 1);
    assert_eq!(fates(&stage.trigger(&last).await), ["deferred"]);

    while !fates(&stage.trigger(&last).await).contains(&"routed") {
        let cards = stage.router().sees().await.cards();
        let ignore = |reply: Reply, card: reeve_standins::model::Card| {
            reply.and_call("ignore", json!({ "trigger": card.trigger, "reason": "noise" }))
        };
        stage.router().says(cards.into_iter().fold(Reply::default(), ignore)).await;
    }
}
