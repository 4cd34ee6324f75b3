//! The Router's batches, and what it gets wrong.

use super::stage::*;
use crate::rig::*;
use reeve_standins::model::Reply;
use serde_json::json;

#[tokio::test]
async fn forty_triggers_behind_a_slow_call_take_two_more() {
    let stage = Stage::directed(bare("")).await;
    let router = stage.router();
    let ask = async |number| stage.comment(number, &member(), &format!("@reeve-bot question {number}")).await;
    ask(41).await;
    router.sees().await;
    futures_util::future::join_all((1..=40).map(ask)).await;
    for _ in 0..3 {
        let reply = router.sees().await.cards().iter().rev().fold(Reply::default(), |reply, card| {
            let text = card.text.replace("@reeve-bot question", "answer");
            reply.and_call("reply", json!({ "trigger": card.trigger, "text": text }))
        });
        router.says(reply).await;
    }
    stage.settle().await;

    let mut posted = stage.posted();
    posted.sort();
    assert_eq!(posted, (1..=41).map(|number| (number, format!("answer {number}"))).collect::<Vec<_>>());
    assert_eq!(stage.model.requests().len(), 3);
}

#[tokio::test]
async fn bad_decisions_are_refused_and_the_rest_of_the_batch_stands() {
    let stage = Stage::directed(bare("")).await;
    let router = stage.router();
    let private = stage.chat("direct", "A private matter").await;
    router.decides("ignore", json!({ "reason": "nothing to do" })).await;
    stage.comment(1, &member(), "@reeve-bot first").await;
    let first = router.sees().await.cards().remove(0).trigger;
    stage.comment(2, &member(), "@reeve-bot second").await;
    let reply = Reply::call("reply", json!({ "trigger": "trg_unknown", "text": "To nobody." }))
        .and_call("reply", json!({ "trigger": private, "text": "To another lane." }))
        .and_call("recall", json!({ "id": private }))
        .and_raw_call("reply", "{not json")
        .and_call("reply", json!({ "trigger": first, "text": "This stands." }));
    router.says(reply).await;

    let request = router.sees().await;
    let told = [
        "not a trigger of this batch",
        "not a trigger of this batch",
        "that you may read",
        "not JSON",
        "Posted.",
    ];
    assert_eq!(request.new_results().len(), told.len());
    request.new_results().iter().zip(told).for_each(|(result, part)| has(&result.text, part));
    lacks(&request.body, "A private matter");

    for _ in 0..3 {
        has(&router.says(Reply::text("Here is my answer, in prose.")).await.cards()[0].text, "second");
    }
    stage.settle().await;
    assert_eq!(stage.said().await, ["This stands."]);
    assert_eq!(fates(&stage.trigger("second").await), ["routed", "undecided"]);
}

#[tokio::test]
async fn no_reply_goes_out_beside_a_refused_command() {
    let stage = Stage::directed(bare("")).await;
    let router = stage.router();
    stage.comment(1, &member(), "@reeve-bot count the totals on Mondays").await;
    let trigger = router.sees().await.cards().remove(0).trigger;
    let reply = |text: &str| json!({ "trigger": trigger, "text": text });
    let schedule = |zone: &str| {
        let when = json!({ "time": "09:00", "time_zone": zone, "days": ["mon"] });
        json!({ "trigger": trigger, "title": "Count", "when": when })
    };
    let claim = || Reply::call("reply", reply("Scheduled."));
    for refused in [
        Reply::call("schedule", schedule("Berlin")).and_call("reply", reply("Scheduled.")),
        claim().and_call("schedule", schedule("Berlin")),
        claim().and_raw_call("schedule", "{not json"),
        claim().and_call("remind", json!({})),
        claim().and_call("stop", json!({ "trigger": trigger, "task": "tsk_unknown" })),
        // The first of these stands, and the card stays for its reply.
        claim().and_call("schedule", schedule("Europe/Berlin")).and_call("schedule", schedule("Asia/Tokyo")),
    ] {
        router.says(refused).await;
        has(&router.news().await, "Not posted");
        assert!(stage.said().await.is_empty());
    }
    router.says(Reply::call("reply", reply("Only Berlin is scheduled."))).await;
    stage.settle().await;
    assert_eq!(stage.said().await, ["Only Berlin is scheduled."]);
    assert_eq!(stage.list("schedules").await.len(), 1);
}
