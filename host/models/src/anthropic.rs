//! Anthropic's Messages format.

use crate::parameters::acceptable;
use crate::repair::{Entry, Exchange, History};
use crate::wire::{Assemble, Body, Target, items, text, unfinished};
use crate::{Completion, Error, Request, concessions::Concessions};
use reeve_core::transcript::{Call, ToolSpec, Turn, Usage};
use serde_json::{Map, Value, json};
use std::collections::BTreeMap;

pub(crate) const VERSION: &str = "2023-06-01";
const DEFAULT_MAX_TOKENS: u32 = 16_384;

pub(crate) fn body(target: &Target, request: &Request, history: &History, concessions: Concessions) -> Body {
    let mut fields = Map::new();
    fields.insert("max_tokens".into(), target.settings.max_tokens.unwrap_or(DEFAULT_MAX_TOKENS).into());
    if !request.tools.is_empty() {
        let tool = |tool: &ToolSpec| json!({ "name": tool.name, "description": tool.description, "input_schema": acceptable(&tool.parameters) });
        fields.insert("tools".into(), request.tools.iter().map(tool).collect());
    }
    // Tools and instructions are cached apart, since every task shares them.
    if !request.instructions.trim().is_empty() {
        let mut system = text_block(request.instructions);
        mark(&mut system);
        fields.insert("system".into(), json!([system]));
    }
    let mut messages = Vec::new();
    for ((count, entry), reasoning) in (1..).zip(&history.entries).zip(target.reasoning(history, concessions))
    {
        let mut content = match entry {
            Entry::User(text) => vec![text_block(text)],
            Entry::Model(turn, exchanges) => {
                messages
                    .push(json!({ "role": "assistant", "content": assistant(turn, exchanges, reasoning) }));
                exchanges.iter().map(result).collect()
            }
        };
        let Some(last) = content.last_mut() else { continue };
        // A marker looks back only 20 blocks, which one turn of parallel calls can exceed. So the place
        // where the previous request ended keeps its own.
        if count == history.previous || count == history.entries.len() {
            mark(last);
        }
        messages.push(json!({ "role": "user", "content": content }));
    }
    Body { fields, messages }
}

fn mark(block: &mut Value) {
    block["cache_control"] = json!({ "type": "ephemeral" });
}

fn text_block(text: &str) -> Value {
    json!({ "type": "text", "text": text })
}

/// Puts the turn's text and calls back among its thinking blocks, in the order in which they came.
fn assistant(turn: &Turn, exchanges: &[Exchange], reasoning: Option<&Value>) -> Vec<Value> {
    let mut calls = exchanges.iter().map(|call| {
        let input: Map<String, Value> = serde_json::from_str(&call.arguments).unwrap_or_default();
        json!({ "type": "tool_use", "id": call.id, "name": call.name, "input": input })
    });
    let mut said = turn.text.chars();
    let spoken = |text: String| (!text.trim().is_empty()).then(|| text_block(&text));
    let mut blocks = Vec::new();
    for kept in reasoning.map(items).unwrap_or_default() {
        blocks.extend(match text(&kept["type"]) {
            "text" => spoken(said.by_ref().take(kept["chars"].as_u64().unwrap_or(0) as usize).collect()),
            "tool_use" => calls.next(),
            _ => Some(kept.clone()),
        });
    }
    blocks.extend(spoken(said.collect()));
    blocks.extend(calls);
    blocks
}

fn result(exchange: &Exchange) -> Value {
    json!({ "type": "tool_result", "tool_use_id": exchange.id, "content": exchange.result, "is_error": exchange.failed })
}

#[derive(Default)]
pub(crate) struct Reply {
    blocks: BTreeMap<u64, Map<String, Value>>,
    stop_reason: Option<String>,
    usage: Usage,
}

impl Assemble for Reply {
    fn event(&mut self, event: &Value) {
        let index = event["index"].as_u64().unwrap_or(0);
        match text(&event["type"]) {
            "message_start" => self.count(&event["message"]["usage"]),
            "content_block_start" => self.start(index, &event["content_block"]),
            "content_block_delta" => self.extend(index, &event["delta"]),
            "message_delta" => {
                self.stop(&event["delta"]);
                self.count(&event["usage"]);
            }
            _ => {}
        }
    }

    fn whole(&mut self, reply: &Value) {
        for (index, block) in (0..).zip(items(&reply["content"])) {
            self.start(index, block);
        }
        self.stop(reply);
        self.count(&reply["usage"]);
    }

    fn finish(self, target: &Target) -> Result<Completion, Error> {
        let mut turn = Turn::default();
        match self.stop_reason.ok_or_else(unfinished)?.as_str() {
            "max_tokens" => turn.cut = true,
            "refusal" => return Err(Error::Rejected("the model declined to go on".into())),
            "model_context_window_exceeded" => {
                return Err(Error::Overflow("its reply filled the context".into()));
            }
            _ => {}
        }
        let (mut layout, mut thought) = (Vec::new(), false);
        for block in self.blocks.into_values().map(Value::Object) {
            match text(&block["type"]) {
                "text" => {
                    turn.text += text(&block["text"]);
                    layout.push(json!({ "type": "text", "chars": text(&block["text"]).chars().count() }));
                }
                "tool_use" => {
                    let arguments = match (text(&block["partial_json"]), &block["input"]) {
                        ("", input) if !input.is_null() => input.to_string(),
                        (streamed, _) => streamed.into(),
                    };
                    let (id, name) = (text(&block["id"]).into(), text(&block["name"]).into());
                    turn.calls.push(Call { id, name, arguments });
                    layout.push(json!({ "type": "tool_use" }));
                }
                "thinking" | "redacted_thinking" => {
                    thought = true;
                    layout.push(block);
                }
                _ => {}
            }
        }
        if thought {
            turn.replay = target.keep(layout.into());
        }
        Ok(Completion { turn, usage: self.usage })
    }
}

impl Reply {
    fn start(&mut self, index: u64, block: &Value) {
        self.blocks.insert(index, block.as_object().cloned().unwrap_or_default());
    }

    fn extend(&mut self, index: u64, delta: &Value) {
        let block = self.blocks.entry(index).or_default();
        for field in ["text", "thinking", "signature", "partial_json"] {
            match (delta[field].as_str(), block.get_mut(field)) {
                (Some(more), Some(Value::String(so_far))) => *so_far += more,
                (Some(first), _) => drop(block.insert(field.into(), first.into())),
                (None, _) => {}
            }
        }
    }

    fn stop(&mut self, message: &Value) {
        if let Some(reason) = message["stop_reason"].as_str() {
            self.stop_reason = Some(reason.into());
        }
    }

    /// Counts are cumulative, and an event may carry only some.
    fn count(&mut self, usage: &Value) {
        for (field, total) in [
            ("input_tokens", &mut self.usage.fresh),
            ("cache_read_input_tokens", &mut self.usage.cache_read),
            ("cache_creation_input_tokens", &mut self.usage.cache_write),
            ("output_tokens", &mut self.usage.output),
        ] {
            *total = usage[field].as_u64().unwrap_or(*total);
        }
    }
}
