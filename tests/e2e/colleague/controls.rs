//! Status, stop, retry, pause and resume, with no model.

use super::stage::*;
use crate::rig::*;
use serde_json::json;

#[tokio::test]
async fn controls_work_from_chat_the_command_line_and_the_api() {
    let stage = Stage::start(bare("")).await;
    let worker = stage.worker("the totals");
    stage.comment(1, &owner(), "@reeve-bot check the totals").await;
    let task = worker.task().await;
    let order = async |text: &str| {
        stage.comment(1, &member(), text).await;
        let trigger = stage.trigger(text).await;
        let answer = stage.find("messages", |message| message["trigger"] == trigger["id"]).await;
        answer["text"].as_str().unwrap().to_owned()
    };
    has(&stage.cli(&["chat", "status"]).await, &format!("{task}, working"));

    has(&order("pause").await, "Paused");
    stage.task_is(&task, "resume").await;
    worker.reports("progress", "Checking.").await;
    has(&order("resume").await, "Only its requester or any owner");
    assert_eq!(stage.worker_requests().len(), 1);
    has(&stage.cli(&["resume", &task]).await, "Resumed");
    worker.sees().await;
    has(&stage.try_cli(&["retry", &task]).await.unwrap_err(), "Only a failed or stopped task");
    assert_eq!(stage.post(&format!("tasks/{task}/pause"), json!({})).await.0, 200);
    stage.task_is(&task, "resume").await;
    assert_eq!(stage.router_requests().len(), 1);

    // What it never read goes back to the Router.
    stage.comment(1, &owner(), "@reeve-bot and the logo").await;
    has(&stage.cli(&["chat", &format!("stop {task}")]).await, "Stopped");
    stage.worker("the logo").reports("done", "Drawn.").await;
    stage.settle().await;
    assert_eq!(
        fates(&stage.trigger("logo").await),
        ["forwarded", "returned", "routed", "delegated", "replied"]
    );
    assert_eq!(stage.post(&format!("tasks/{task}/stop"), json!({})).await.0, 409);

    has(&order(&format!("retry {task}")).await, "Only its requester or any owner");
    let retried = stage.cli(&["retry", &task]).await;
    let again = first_id(retried.split_once(" as ").unwrap().1, "tsk_");
    let fresh = stage.worker("the totals");
    until("it starts afresh", async || (stage.worker_requests().len() == 4).then_some(())).await;
    assert_eq!((fresh.task().await, fresh.sees().await.turns()), (again.clone(), 0));
    has(&order("stop").await, "Stopped");
    stage.task_is(&again, "stopped").await;
    assert_eq!(stage.said().await.pop().unwrap(), format!("member stopped {again}."));
}

#[tokio::test]
async fn a_command_counts_beside_a_quote_and_not_when_it_is_for_somebody_else() {
    let stage = Stage::start(bare("")).await;
    stage.comment(1, &member(), "@reeve-bot check the totals").await;
    let task = stage.worker("the totals").task().await;
    for text in ["@other-bot pause", "@owner stop", "> stop"] {
        stage.comment(1, &member(), text).await;
        assert_eq!(fates(&stage.trigger(text).await), ["forwarded"], "{text}");
    }
    stage.chat("other", &format!("@other-bot stop {task}")).await;
    assert!(!fates(&stage.trigger("@other-bot stop").await).contains(&"obeyed"));
    stage.comment(1, &member(), &format!("{}\r\nstop", "> A long quote of @owner\r\n".repeat(1000))).await;
    stage.task_is(&task, "stopped").await;
}
