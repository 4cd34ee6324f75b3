//! A real model behind llama.cpp. `docs/models.md` says how to run this.

use crate::rig::{result, user};
use reeve_core::transcript::{Message, ToolSpec};
use reeve_models::{Api, Model, Request, Settings};
use serde_json::{Value, json};
use std::time::Duration;

#[tokio::test]
async fn both_formats_make_a_real_tool_call() {
    let Ok(url) = std::env::var("REEVE_LLAMA_URL") else {
        return eprintln!("skipped: REEVE_LLAMA_URL is not set");
    };
    let parameters =
        json!({ "type": "object", "properties": { "city": { "type": "string" } }, "required": ["city"] });
    let tools = [ToolSpec {
        name: "get_weather".into(),
        description: "Get the weather in a city.".into(),
        parameters,
    }];
    for api in [Api::OpenAi, Api::Anthropic] {
        let ask = async |messages: &[Message], max_tokens| {
            let settings = Settings {
                max_tokens: Some(max_tokens),
                timeout: Some(Duration::from_secs(3600)),
                extra: [("temperature".into(), json!(0))].into_iter().collect(),
                ..Settings::new(api, &url, "local")
            };
            let request = Request { instructions: "Reply only with a <tool_call>.", messages, tools: &tools };
            let model = Model::new(settings).unwrap();
            let completion =
                model.complete(None, request, |reason| eprintln!("retry: {reason}")).await.unwrap();
            eprintln!("{api}: {completion:?}");
            completion
        };
        let mut messages = vec![user("Call get_weather for Paris.")];
        let first = ask(&messages, 48).await;
        let call = first.turn.calls.first().expect("a tool call").clone();
        let arguments: Value = serde_json::from_str(&call.arguments).unwrap();
        assert_eq!((&*call.name, &arguments["city"]), ("get_weather", &json!("Paris")));
        assert!(first.usage.output > 0);

        // What a small model says next is of no interest, but the server must take the result.
        messages.extend([Message::Model(first.turn), result(&call.id, "Sunny.")]);
        let second = ask(&messages, 2).await.usage;
        assert!(second.fresh + second.cache_read > first.usage.fresh + first.usage.cache_read);
    }
}
