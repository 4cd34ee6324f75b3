//! What the host lets Reeve say.

use super::stage::*;
use crate::rig::*;
use reeve_standins::model::Reply;
use serde_json::json;

#[tokio::test]
async fn chat_is_short_sparing_and_in_the_askers_language() {
    let stage = Stage::with_router(bare(""), |_| None).await;
    let (router, long) = (stage.router(), "word ".repeat(300));
    let reply = async |text: &str| router.decides("reply", json!({ "text": text })).await;

    let trigger = stage.chat("work", "Check the totals").await;
    let acknowledged = Reply::call("reply", json!({ "trigger": trigger, "text": "On it." }))
        .and_call("delegate", json!({ "trigger": trigger, "title": "Totals" }))
        .and_call("reply", json!({ "trigger": trigger, "text": "Really on it." }));
    router.says(acknowledged).await;
    stage.worker("totals").reports("progress", "Halfway.").await;
    stage.worker("totals").reports("done", &long).await;
    router.decides("relay", json!({})).await;
    has(&router.news().await, "Not posted: 300 words");
    reply("They are right.").await;

    stage.chat("中文", "总数对吗？").await;
    reply("They are right.").await;
    has(&router.news().await, "in the language that they wrote in");
    reply(&"对".repeat(151)).await;
    has(&router.news().await, "Not posted: 101 words");
    reply(&"对".repeat(150)).await;
    stage.settle().await;
    assert_eq!(stage.said().await, ["On it.", "They are right.", &"对".repeat(150)]);

    // A Router that never shortens a report cannot post it, nor lose it.
    stage.chat("stubborn", "Check the taxes").await;
    router.decides("delegate", json!({ "title": "Taxes" })).await;
    stage.worker("taxes").reports("done", &long).await;
    for _ in 0..3 {
        reply(&long).await;
    }
    stage.settle().await;
    let cut = stage.said().await.pop().unwrap();
    has(&cut, "reeve why tsk_");
    assert!(cut.split_whitespace().count() <= 100);

    stage.comment(1, &member(), "@reeve-bot explain").await;
    reply(&format!("\u{1b}[2J\u{202e}{long}")).await;
    stage.settle().await;
    assert_eq!(stage.posted(), [(1, format!("\\u{{1b}}[2J\\u{{202e}}{}", long.trim()))]);
}
