use super::*;
use crate::scripts::run;
use axum::{body::Bytes, http::HeaderMap, routing::post};
use opentelemetry_proto::tonic::{collector::trace::v1::ExportTraceServiceRequest, trace::v1::Span};
use prost::Message;
use std::sync::{Arc, Mutex};

const WORDS: &str = "quinceberry";

#[tokio::test]
async fn one_trace_runs_from_trigger_to_reply_and_the_log_is_json() {
    let spans = Arc::new(Mutex::new(Vec::<Span>::new()));
    let kept = spans.clone();
    let collect = async move |headers: HeaderMap, body: Bytes| {
        assert_eq!(
            (&headers["x-key"], &headers["content-type"]),
            (&GITHUB_TOKEN.parse().unwrap(), &"application/x-protobuf".parse().unwrap())
        );
        assert!(!String::from_utf8_lossy(&body).contains(WORDS));
        let scopes = ExportTraceServiceRequest::decode(body)
            .unwrap()
            .resource_spans
            .into_iter()
            .flat_map(|it| it.scope_spans);
        kept.lock().unwrap().extend(scopes.flat_map(|scope| scope.spans));
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let config = format!(
        "[traces]\nurl = 'http://{}'\nheaders.x-key.env = 'GITHUB_TOKEN'",
        listener.local_addr().unwrap()
    );
    tokio::spawn(axum::serve(listener, axum::Router::new().route("/v1/traces", post(collect))).into_future());
    let env = vec![("REEVE_LOG_FORMAT".into(), "json".into())];
    let mut world = World::obedient(Setup { config, env, ..Setup::default() }).await;
    world.assign(1, &[run(&format!("echo {WORDS}")), (WORDS, json!({}))]).await;
    world.settle().await;
    world.stop().await;

    let spans = spans.lock().unwrap().clone();
    let parent = |span: &Span| {
        spans.iter().find(|other| other.span_id == span.parent_span_id).map_or("", |other| &other.name)
    };
    let mut shape: Vec<_> = spans
        .iter()
        .filter(|span| span.name != "close")
        .map(|span| format!("{}/{}", parent(span), span.name))
        .collect();
    shape.sort();
    shape.dedup();
    assert_eq!(
        shape,
        [
            "/trigger",
            "task/model",
            "task/open",
            "task/tool",
            "trigger/reply",
            "trigger/router",
            "trigger/task"
        ]
    );
    assert!(spans.iter().all(|span| span.trace_id == spans[0].trace_id));

    let log = world.read("host.log");
    let logged = json_lines(&log.lines().filter(|line| line.starts_with('{')).collect::<Vec<_>>().join("\n"));
    assert!(
        logged.iter().any(|line| line["message"] == "connected to the host" && line["level"] == "INFO"),
        "{log}"
    );
}

#[tokio::test]
#[ignore = "needs Python's prometheus-client"]
async fn prometheus_own_reader_takes_the_metrics() {
    let world = World::obedient(Setup::default()).await;
    world.assign(1, &[run("true")]).await;
    world.settle().await;
    // A reply is counted after the commit that `settle` sees.
    let text = until("the reply is counted", async || {
        let text =
            world.http.get(format!("{}/metrics", world.url)).send().await.unwrap().text().await.unwrap();
        text.contains("_count{kind=\"reply\"").then_some(text)
    })
    .await;
    world.write("metrics", &text);
    let script = "import json; from prometheus_client.openmetrics.parser import text_string_to_metric_families as read
print(json.dumps({' '.join([s.name, *s.labels.values()]): s.value for f in read(open('metrics').read()) for s in f.samples}))";
    let mut python = std::process::Command::new(format!("{}/python", crate::access::PROGRAMS));
    let read = printed(python.args(["-c", script]).current_dir(world.path("")).output().unwrap()).unwrap();
    let values: Value = serde_json::from_str(&read).unwrap();
    for name in [
        "triggers_total github",
        "work_seconds_count task false",
        "work_seconds_count reply false",
        "devices online",
        "channel_up github",
    ] {
        assert_eq!(values[format!("reeve_{name}")], 1, "{name}: {text}");
    }
    assert!(
        values["reeve_tokens_total worker output"].as_u64() > Some(0) && values["reeve_tasks working"] == 0,
        "{text}"
    );
}
