//! A maintainer's question. It passes no lane, so it is answered while the Router is wedged.

use super::{
    filters::{self, Change},
    inspecting::Inspector,
};
use crate::{
    budgets::{Bill, payer},
    host::Host,
    keys,
    models::Unanswered,
    outbox::{self, Post},
    scheduler::Next,
};
use anyhow::Result;
use reeve_core::{
    control::Actor,
    etiquette::{CHAT_WORDS, Style, words},
    thread::Received,
    transcript::{Call, Message, ToolSpec},
};
use reeve_models::Request;
use reeve_protocol::Role;
use serde::Deserialize;
use serde_json::{Value, json};

const MOST_TURNS: usize = 12;

pub fn queue(trigger: &str) -> String {
    format!("consult.{trigger}")
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Command {
    Overview {},
    Metrics {},
    Search { query: String },
    Why { id: String },
    Transcript { task: String, page: Option<u64> },
    Filters {},
    ChangeFilter { filter: String, settings: serde_json::Map<String, Value> },
    Answer { text: String },
}

struct Consultation<'a> {
    inspector: Inspector<'a>,
    asker: Actor,
    style: Style,
    /// With whether it may apply at once. A later draft replaces an earlier one.
    change: Option<(Change, bool)>,
    answer: Option<String>,
}

/// Nothing is stored until the end, so after a crash it simply starts again.
pub async fn serve(host: &Host, queue: &str) -> Result<Next> {
    let Some(entry) = host.db.peek::<String>(queue, 1).await?.pop() else { return Ok(Next::Idle) };
    let asked: Received = host.begin().require(&keys::trigger(&entry.value)).await?;
    let mut consultation = Consultation {
        inspector: Inspector { host, lane: asked.lane(), taint: asked.taint() },
        asker: Actor { name: asked.requester(), role: asked.trigger.role },
        style: host.plugins().style_of(&asked.trigger.source),
        change: None,
        answer: None,
    };
    let text = match consultation.run(&asked).await? {
        Ok(answer) => answer,
        Err(why) => {
            // The model never stood by its draft.
            consultation.change = None;
            format!(
                "I cannot look into it: {why}. This is what I know:\n{}",
                consultation.inspector.troubles().await?
            )
        }
    };
    let Consultation { inspector, asker, change, .. } = consultation;
    transact!(host, |txn| {
        if txn.consume(&entry).await? {
            outbox::post(host, txn, &asked, Post { text: &text, task: None, taint: inspector.taint.clone() })
                .await?;
            if let Some((change, at_once)) = &change {
                let outcome = filters::submit(host, txn, change, &asker, *at_once).await?;
                outbox::post(
                    host,
                    txn,
                    &asked,
                    Post { text: &outcome, task: None, taint: inspector.taint.clone() },
                )
                .await?;
            }
        }
    });
    Ok(Next::Again)
}

impl Consultation<'_> {
    async fn run(&mut self, asked: &Received) -> Result<Result<String, String>> {
        let host = self.inspector.host;
        let tools: Vec<ToolSpec> = serde_json::from_str(include_str!("../../prompts/watchdog-tools.json"))?;
        let instructions =
            host.config.watchdog_prompt.as_deref().unwrap_or(include_str!("../../prompts/watchdog.md"));
        let bill = Bill { task: None, people: vec![payer(&self.asker.name, self.asker.role)] };
        let mut messages = vec![Message::User { text: asked.show(reeve_core::text::PAGE_BYTES) }];
        for _ in 0..MOST_TURNS {
            let request = Request { instructions, messages: &messages, tools: &tools };
            let turn = match host.models.watchdog.complete(host, request, &bill).await? {
                Ok(answered) => answered.turn,
                Err(Unanswered::Later(_)) => return Ok(Err("my model is down".into())),
                Err(Unanswered::Budget(scope)) => {
                    return Ok(Err(format!("{scope} is used up ({})", scope.id())));
                }
                Err(Unanswered::Refused(error)) => return Ok(Err(error.to_string())),
            };
            messages.push(Message::Model(turn.clone()));
            for call in &turn.calls {
                let result = self.carry_out(call).await?;
                let failed = result.is_err();
                messages.push(Message::Tool {
                    call: call.id.clone(),
                    text: result.unwrap_or_else(|why| why),
                    failed,
                });
            }
            if let Some(answer) = self.answer.take() {
                return Ok(Ok(answer));
            } else if turn.calls.is_empty() {
                messages.push(Message::User { text: "Nobody has seen that. Only `answer` speaks.".into() });
            }
        }
        Ok(Err("my model gave no usable answer".into()))
    }

    async fn carry_out(&mut self, call: &Call) -> Result<Result<String, String>> {
        let arguments = if call.arguments.trim().is_empty() { "{}" } else { &call.arguments };
        let command = serde_json::from_str::<Value>(arguments)
            .and_then(|it| serde_json::from_value(json!({ &call.name: it })));
        let inspector = &mut self.inspector;
        match told!(command.map_err(|error| format!("That is no valid call: {error}."))) {
            Command::Overview {} => inspector.overview().await.map(Ok),
            Command::Metrics {} => inspector.metrics().await.map(Ok),
            Command::Search { query } => inspector.search(&query).await.map(Ok),
            Command::Why { id } => inspector.why(&id).await,
            Command::Transcript { task, page } => inspector.transcript(&task, page.unwrap_or(1)).await,
            Command::Filters {} => inspector.filters().await.map(Ok),
            Command::ChangeFilter { filter, settings } => {
                let change =
                    told!(filters::draft(inspector.host, &filter, settings.into(), &self.asker).await?);
                // A stranger's words may have steered the model, and then a person must see the rule first.
                let at_once = !change.widens && inspector.taint.least_trusted >= Role::Member;
                let outcome = if at_once {
                    "It applies when you answer."
                } else {
                    "It will wait for a person to apply it."
                };
                let result = format!("{} {outcome}", change.preview);
                self.change = Some((change, at_once));
                Ok(Ok(result))
            }
            Command::Answer { text } if text.trim().is_empty() => Ok(Err("The text is empty.".into())),
            Command::Answer { text } if self.style == Style::Chat && words(&text) > CHAT_WORDS => {
                Ok(Err(format!("Not posted: chat allows {CHAT_WORDS} words. Write it shorter.")))
            }
            Command::Answer { text } => {
                self.answer = Some(text);
                Ok(Ok("Posted.".into()))
            }
        }
    }
}
