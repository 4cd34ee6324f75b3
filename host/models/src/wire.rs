//! What the two wire formats share.

use crate::repair::{Entry, History};
use crate::{Completion, Error, Settings, concessions::Concessions};
use eventsource_stream::Eventsource;
use futures_util::{StreamExt, stream};
use reeve_core::transcript::Turn;
use serde::Serialize;
use serde_json::{Map, Value, json};
use std::convert::Infallible;
use url::Url;

/// Raise it when what a format keeps in `Turn::replay` changes shape.
const REPLAY_VERSION: u64 = 1;

/// The model that a request is written for.
#[derive(Clone)]
pub(crate) struct Target {
    pub settings: Settings,
    pub endpoint: Url,
}

impl Target {
    pub fn origin(&self) -> String {
        self.endpoint.origin().ascii_serialization()
    }

    /// Wraps reasoning for `Turn::replay`.
    pub fn keep(&self, data: Value) -> Value {
        json!({ "version": REPLAY_VERSION, "api": self.settings.api, "origin": self.origin(), "data": data })
    }

    /// Notes that a turn was made without the reasoning before it, so that later requests leave that out too.
    pub fn mark_fresh_start(&self, turn: &mut Turn) {
        turn.replay = self.keep(turn.replay["data"].take());
        turn.replay["fresh_start"] = true.into();
    }

    /// Each entry's reasoning, where this provider would take it back.
    pub fn reasoning<'a>(&self, history: &History<'a>, concessions: Concessions) -> Vec<Option<&'a Value>> {
        let (api, origin) = (self.settings.api.to_string(), self.origin());
        // Any other provider would refuse the signature.
        let is_ours = |replay: &&Value| {
            replay["version"] == REPLAY_VERSION && replay["api"] == api && replay["origin"] == origin
        };
        let mut is_wanted = !concessions.no_earlier_reasoning;
        let mut reasoning = vec![None; history.entries.len()];
        for (entry, kept) in history.entries.iter().zip(&mut reasoning).rev() {
            if let Entry::Model(turn, _) = entry
                && let Some(replay) = Some(&turn.replay).filter(|replay| is_wanted && is_ours(replay))
            {
                *kept = Some(&replay["data"]);
                is_wanted = replay["fresh_start"] != true;
            }
        }
        reasoning
    }
}

/// The messages come last, so that the body grows only at its end.
#[derive(Serialize)]
pub(crate) struct Body {
    #[serde(flatten)]
    pub fields: Map<String, Value>,
    pub messages: Vec<Value>,
}

/// Builds a completion from one format's reply.
pub(crate) trait Assemble: Default {
    fn event(&mut self, event: &Value);
    /// For a server that answers with one JSON value although a stream was asked for.
    fn whole(&mut self, reply: &Value);
    fn finish(self, target: &Target) -> Result<Completion, Error>;
}

pub(crate) async fn read<A: Assemble>(body: &str, target: &Target) -> Result<Completion, Error> {
    let mut reply = A::default();
    if body.trim_start().starts_with('{') {
        reply.whole(&parse(body)?);
        return reply.finish(target);
    }
    // The parser copies the rest of its input after each line, so it gets one line at a time.
    let lines: Vec<Result<&str, Infallible>> = body.split_inclusive('\n').map(Ok).collect();
    let mut events = stream::iter(lines).eventsource();
    while let Some(event) = events.next().await {
        match event.map_err(unreadable)?.data.trim() {
            "" => {}
            "[DONE]" => break,
            data => reply.event(&parse(data)?),
        }
    }
    reply.finish(target)
}

fn parse(text: &str) -> Result<Value, Error> {
    let value = serde_json::from_str(text).map_err(unreadable)?;
    Error::inside(&value).map_or(Ok(value), Err)
}

fn unreadable(cause: impl std::fmt::Display) -> Error {
    Error::unavailable(format!("its reply cannot be read: {cause}"))
}

pub(crate) fn unfinished() -> Error {
    Error::unavailable("its reply ended early, or is not in the configured `api` format")
}

pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(crate) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
