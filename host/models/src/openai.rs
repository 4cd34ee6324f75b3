//! Chat completions, as OpenAI, DeepSeek, Ollama and llama.cpp speak them.

use crate::concessions::{Concessions, EFFORT};
use crate::parameters::acceptable;
use crate::repair::{Entry, Exchange, History};
use crate::wire::{Assemble, Body, Target, items, text, unfinished};
use crate::{Completion, Error, Request};
use reeve_core::transcript::{Call, ToolSpec, Turn, Usage};
use serde_json::{Map, Value, json};
use std::collections::HashMap;

/// DeepSeek and llama.cpp use the first name, Ollama the second.
const REASONING_FIELDS: [&str; 2] = ["reasoning_content", "reasoning"];
/// A field of a call, in which Gemini signs its reasoning.
const CALL_EXTRA: &str = "extra_content";

pub(crate) fn body(target: &Target, request: &Request, history: &History, concessions: Concessions) -> Body {
    let mut fields = Map::new();
    fields.insert("stream_options".into(), json!({ "include_usage": true }));
    if let Some(limit) = target.settings.max_tokens {
        let field = if is_openai(target) { "max_completion_tokens" } else { "max_tokens" };
        fields.insert(field.into(), limit.into());
    }
    if !request.tools.is_empty() {
        fields.insert("tools".into(), request.tools.iter().map(tool).collect());
        if concessions.no_reasoning {
            fields.insert(EFFORT.into(), "none".into());
        }
    }
    let mut messages = Vec::new();
    if !request.instructions.trim().is_empty() {
        messages.push(json!({ "role": "system", "content": request.instructions }));
    }
    for (entry, reasoning) in history.entries.iter().zip(target.reasoning(history, concessions)) {
        match entry {
            Entry::User(text) => messages.push(json!({ "role": "user", "content": text })),
            Entry::Model(turn, exchanges) => {
                messages.push(assistant(target, turn, exchanges, reasoning.unwrap_or(&Value::Null)));
                messages.extend(exchanges.iter().map(result));
            }
        }
    }
    Body { fields, messages }
}

/// The name counts too, because a gateway hides the host.
fn is_openai(target: &Target) -> bool {
    let host = target.endpoint.host_str().unwrap_or_default();
    let name = &target.settings.name;
    host.ends_with(".openai.com")
        || host.ends_with(".openai.azure.com")
        || (name.starts_with("gpt-") && !name.starts_with("gpt-oss"))
}

fn tool(tool: &ToolSpec) -> Value {
    let function = json!({ "name": tool.name, "description": tool.description, "parameters": acceptable(&tool.parameters) });
    json!({ "type": "function", "function": function })
}

fn assistant(target: &Target, turn: &Turn, exchanges: &[Exchange], kept: &Value) -> Value {
    let mut message = json!({ "role": "assistant", "content": turn.text });
    // DeepSeek wants the field on every turn, even on one that another provider wrote.
    if target.settings.name.starts_with("deepseek-") {
        message["reasoning_content"] = "".into();
    }
    for field in REASONING_FIELDS {
        if let Some(reasoning) = kept.get(field) {
            message[field] = reasoning.clone();
        }
    }
    if !exchanges.is_empty() {
        let call = |call: &Exchange| json!({ "id": call.id, "type": "function", "function": { "name": call.name, "arguments": call.arguments } });
        message["tool_calls"] = exchanges.iter().map(call).collect();
    }
    for place in 0..exchanges.len() {
        if let Some(extra) = kept[CALL_EXTRA].get(place.to_string()) {
            message["tool_calls"][place][CALL_EXTRA] = extra.clone();
        }
    }
    message
}

fn result(exchange: &Exchange) -> Value {
    let flag = if exchange.failed { "Error: " } else { "" };
    json!({ "role": "tool", "tool_call_id": exchange.id, "content": format!("{flag}{}", exchange.result) })
}

#[derive(Default)]
pub(crate) struct Reply {
    turn: Turn,
    /// From a fragment's `index` to its place among the turn's calls.
    places: HashMap<u64, usize>,
    reasoning: HashMap<&'static str, String>,
    /// By the call's place.
    call_extras: Map<String, Value>,
    finish_reason: Option<String>,
    usage: Usage,
}

impl Assemble for Reply {
    fn event(&mut self, event: &Value) {
        self.absorb(event, "delta");
    }

    fn whole(&mut self, reply: &Value) {
        self.absorb(reply, "message");
    }

    fn finish(mut self, target: &Target) -> Result<Completion, Error> {
        match self.finish_reason.ok_or_else(unfinished)?.as_str() {
            "length" => self.turn.cut = true,
            "content_filter" => {
                return Err(Error::Rejected("the provider's content filter stopped it".into()));
            }
            reason @ ("insufficient_system_resource" | "error") => {
                return Err(Error::unavailable(format!("its reply ended with `{reason}`")));
            }
            _ => {}
        }
        let texts = self.reasoning.into_iter().map(|(field, text)| (field.into(), text.into()));
        let mut kept: Map<String, Value> = texts.collect();
        if !self.call_extras.is_empty() {
            kept.insert(CALL_EXTRA.into(), self.call_extras.into());
        }
        if !kept.is_empty() {
            self.turn.replay = target.keep(kept.into());
        }
        Ok(Completion { turn: self.turn, usage: self.usage })
    }
}

impl Reply {
    fn absorb(&mut self, chunk: &Value, part: &str) {
        let choice = &chunk["choices"][0];
        let delta = &choice[part];
        self.turn.text += text(&delta["content"]);
        self.turn.text += text(&delta["refusal"]);
        for field in REASONING_FIELDS {
            if let Some(more) = delta[field].as_str() {
                *self.reasoning.entry(field).or_default() += more;
            }
        }
        for fragment in items(&delta["tool_calls"]) {
            if part == "message" {
                self.places.clear();
            }
            self.call_fragment(fragment);
        }
        if let Some(reason) = choice["finish_reason"].as_str().filter(|reason| !reason.is_empty()) {
            self.finish_reason = Some(reason.into());
        }
        let usage = &chunk["usage"];
        if let Some(prompt) = usage["prompt_tokens"].as_u64() {
            let cached =
                [&usage["prompt_cache_hit_tokens"], &usage["prompt_tokens_details"]["cached_tokens"]];
            let cache_read = cached.into_iter().find_map(Value::as_u64).unwrap_or(0).min(prompt);
            let output = usage["completion_tokens"].as_u64().unwrap_or(0);
            self.usage = Usage { fresh: prompt - cache_read, cache_read, cache_write: 0, output };
        }
    }

    fn call_fragment(&mut self, fragment: &Value) {
        let (id, name) = (text(&fragment["id"]), text(&fragment["function"]["name"]));
        let arguments = match &fragment["function"]["arguments"] {
            object @ Value::Object(_) => object.to_string(),
            other => text(other).into(),
        };
        let index = fragment["index"].as_u64().unwrap_or(0);
        match self.places.get(&index).and_then(|place| self.turn.calls.get_mut(*place)) {
            // Some servers give every call the same index, or none: a name under a new id starts a call.
            Some(call) if name.is_empty() || call.name.is_empty() || id.is_empty() || id == call.id => {
                if call.name.is_empty() {
                    call.name = name.into();
                }
                call.arguments += &arguments;
            }
            _ => {
                self.places.insert(index, self.turn.calls.len());
                self.turn.calls.push(Call { id: id.into(), name: name.into(), arguments });
            }
        }
        if fragment[CALL_EXTRA].is_object() {
            self.call_extras.insert(self.places[&index].to_string(), fragment[CALL_EXTRA].clone());
        }
    }
}
