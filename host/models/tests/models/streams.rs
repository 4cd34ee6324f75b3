//! Shapes that some servers send and the stand-in does not.

use crate::rig::*;
use reeve_core::transcript::Usage;
use reeve_models::Error;
use reeve_standins::model::Reply;
use serde_json::{Value, json};

fn stream(events: &[Value]) -> String {
    events.iter().map(|event| format!("data: {event}\n\n")).collect()
}

fn chunk(delta: Value, finish_reason: Option<&str>) -> Value {
    json!({ "choices": [{ "delta": delta, "finish_reason": finish_reason }] })
}

#[tokio::test]
async fn a_byte_order_mark_and_crlf_change_nothing_and_usage_may_come_with_the_finish() {
    let mut last = chunk(json!({ "content": "lo" }), Some("stop"));
    last["usage"] = json!({ "prompt_tokens": 10, "prompt_cache_hit_tokens": 4, "completion_tokens": 2 });
    let body = format!("\u{feff}{}", stream(&[chunk(json!({ "content": "Hel" }), None), last]))
        .replace('\n', "\r\n");
    let completion = Rig::new(DEEPSEEK, [Reply::verbatim(200, body)]).await.ask(&[user("Hi")]).await;
    assert_eq!(completion.turn.text, "Hello");
    assert_eq!(completion.usage, Usage { fresh: 6, cache_read: 4, cache_write: 0, output: 2 });
}

#[tokio::test]
async fn call_fragments_join_when_interleaved_or_all_under_one_index() {
    let start = |index: Value, id, arguments: Value| json!({ "index": index, "id": id, "function": { "name": id, "arguments": arguments } });
    let more = |index, arguments| json!({ "index": index, "function": { "arguments": arguments } });
    for fragments in [
        vec![
            start(json!(0), "a", json!("{\"n\"")),
            start(json!(u64::MAX), "b", json!("{")),
            more(0, ":1}"),
            more(u64::MAX, "}"),
        ],
        vec![start(json!(0), "a", json!("{\"n\":1}")), start(json!(0), "b", json!("{}"))],
        vec![start(json!(null), "a", json!({ "n": 1 })), start(json!(null), "b", json!(null))],
    ] {
        let mut events: Vec<_> =
            fragments.iter().map(|call| chunk(json!({ "tool_calls": [call] }), None)).collect();
        events.push(chunk(json!({}), Some("stop")));
        let turn =
            Rig::new(DEEPSEEK, [Reply::verbatim(200, stream(&events))]).await.ask(&[user("Hi")]).await.turn;
        let calls: Vec<_> = turn.calls.iter().map(|call| (&*call.name, &*call.arguments)).collect();
        assert_eq!(calls, [("a", "{\"n\":1}"), ("b", "{}")]);
    }
}

#[tokio::test]
async fn a_stop_reason_can_be_a_failure() {
    let openai = |reason| Reply::verbatim(200, stream(&[chunk(json!({ "content": "Half" }), Some(reason))]));
    let anthropic = |reason| {
        Reply::verbatim(
            200,
            stream(&[json!({ "type": "message_delta", "delta": { "stop_reason": reason } })]),
        )
    };
    let rig = Rig::new(DEEPSEEK, [openai("insufficient_system_resource"), openai("content_filter")]).await;
    let (outcome, retries) = rig.hello().await;
    assert!(matches!(outcome, Err(Error::Rejected(_))) && retries.len() == 1);
    let rig = Rig::new(ANTHROPIC, [anthropic("model_context_window_exceeded"), anthropic("refusal")]).await;
    assert!(matches!(rig.hello().await.0, Err(Error::Overflow(_))));
    assert!(matches!(rig.hello().await.0, Err(Error::Rejected(_))));
}

#[tokio::test]
async fn thinking_blocks_keep_their_places_among_text_and_calls() {
    let content = json!([
        { "type": "redacted_thinking", "data": "b3BhcXVl" },
        { "type": "text", "text": "先看 one" },
        { "type": "tool_use", "id": "a", "name": "read_file", "input": { "path": "a" } },
        { "type": "redacted_thinking", "data": "bW9yZQ==" },
        { "type": "text", "text": "then two" },
        { "type": "tool_use", "id": "b", "name": "read_file", "input": {} },
    ]);
    let reply = Reply::verbatim(200, json!({ "content": content, "stop_reason": "tool_use" }).to_string());
    let rig = Rig::new(ANTHROPIC, [reply]).await;
    let mut messages = vec![user("Hi")];
    rig.step(&mut messages).await;
    rig.ask(&messages).await;
    assert_eq!(rig.last_body()["messages"][1]["content"], content);
}
