//! A task listens while it works.

use super::stage::*;
use crate::rig::*;
use reeve_standins::model::Reply;
use serde_json::json;

#[tokio::test]
async fn a_follow_up_reaches_a_worker_during_a_command_and_changes_what_it_does() {
    let stage = Stage::start(Setup::default()).await;
    stage.comment(1, &member(), "@reeve-bot build it").await;
    let worker = stage.worker("build it");
    worker.says(Reply::call("run", json!({ "command": "echo compiling; touch begun; sleep 600" }))).await;
    until("it runs", async || stage.files("data/device").into_iter().find(|path| path.ends_with("begun")))
        .await;

    stage.comment(1, &member(), "No build, just show total.sh").await;
    while !worker.news().await.contains("just show total.sh") {
        worker.says(Reply::text("Waiting.")).await;
    }
    let job = worker.sees().await.results()[0].call.id.clone();
    has(&worker.call("list_jobs", json!({})).await, &format!("{job} runs: run"));
    has(&worker.call("read_job", json!({ "job": job })).await, "compiling");
    has(&worker.call("stop_job", json!({ "job": job })).await, "You stopped it.");
    has(&worker.call("list_jobs", json!({})).await, "No job is running.");
    let shown = worker.run("cat total.sh").await;
    assert_eq!(stage.router_requests().len(), 1);

    worker.reports("done", &shown).await;
    stage.settle().await;
    assert_eq!(stage.posted().len(), 1);
    has(&stage.posted()[0].1, "echo $(($1 + $2))");
    assert_eq!(fates(&stage.trigger("No build").await), ["forwarded"]);
}

#[tokio::test]
async fn a_slow_call_answers_started_and_delivers_later() {
    let stage = Stage::start(Setup::default()).await;
    stage.chat("work", "wait for it").await;
    let worker = stage.worker("wait for it");
    worker
        .says(Reply::call("run", json!({ "command": "until [ -e go ]; do sleep 0.2; done; echo late" })))
        .await;
    has(&worker.news().await, "Started as job");

    let mut news = worker.call("write_file", json!({ "path": "go", "content": "" })).await;
    while !news.contains("(`run`) has ended") {
        worker.says(Reply::text("Waiting.")).await;
        news = worker.news().await;
    }
    has(&news, "Exit status 0.\nlate");
}

#[tokio::test]
async fn a_worker_that_only_waited_is_not_woken_for_its_next_slow_call_but_still_hears_a_follow_up() {
    let stage = Stage::start(Setup::default()).await;
    stage.comment(1, &member(), "@reeve-bot build thrice").await;
    let worker = stage.worker("build thrice");
    worker.says(Reply::call("run", json!({ "command": "until [ -e go ]; do sleep 0.2; done" }))).await;
    has(&worker.news().await, "Started as job");
    worker.says(Reply::text("Waiting.")).await;
    let spent = async || stage.get("tasks").await["items"][0]["usage"]["cache_read"].as_u64();
    until("its turn is recorded", async || spent().await.filter(|tokens| *tokens > 0)).await;
    std::fs::write(stage.clones()[0].with_file_name("go"), "").unwrap();
    has(&worker.news().await, "(`run`) has ended");

    worker.says(Reply::call("run", json!({ "command": "sleep 12; echo second" }))).await;
    assert_eq!(worker.news().await.trim(), "Exit status 0.\nsecond");

    worker.says(Reply::call("run", json!({ "command": "touch begun; sleep 600" }))).await;
    until("it runs", async || stage.clones()[0].with_file_name("begun").exists().then_some(())).await;
    stage.comment(1, &member(), "Twice will do").await;
    has(&worker.news().await, "Twice will do");
}

#[tokio::test]
async fn a_question_frees_the_slot_and_its_answer_goes_first() {
    let stage = Stage::start(bare("[tasks]\nparallel = 1")).await;
    let (older, newer, busy) = (stage.worker("dust"), stage.worker("paint"), stage.worker("sweep"));
    stage.comment(1, &member(), "@reeve-bot dust").await;
    let overtaken = older.task().await;
    older.reports("question", "Which room?").await;
    stage.settle().await;
    stage.comment(2, &member(), "@reeve-bot paint").await;
    let answered = newer.task().await;
    newer.reports("question", "Which colour?").await;
    stage.settle().await;
    assert_eq!(stage.posted(), [(1, "Which room?".into()), (2, "Which colour?".into())]);

    stage.comment(3, &member(), "@reeve-bot sweep").await;
    busy.sees().await;
    stage.deliver(&stage.github.check_run(&repo(), 1, "abc123", "failure", "dusty")).await;
    stage.task_is(&overtaken, "queued").await;
    stage.comment(2, &member(), "Green").await;
    stage.task_is(&answered, "queued").await;
    busy.reports("done", "Swept.").await;
    has(&newer.news().await, "Green");
    assert_eq!(stage.list("tasks").await[0]["state"], "queued");
    newer.reports("done", "Painted.").await;
    older.reports("done", "Dusted.").await;
    stage.settle().await;
    assert!(stage.posted().contains(&(2, "Painted.".into())));
    assert_eq!(fates(&stage.trigger("Green").await), ["forwarded"]);
}
