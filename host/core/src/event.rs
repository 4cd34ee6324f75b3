//! What channels report, and what filters say of it. `wit/types.wit` documents each field.

use reeve_protocol::{Audience, Role};
use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Author {
    pub id: String,
    pub name: String,
    pub human: bool,
    pub own: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Event {
    pub key: String,
    pub kind: String,
    pub thread: String,
    pub group: String,
    pub audience: Audience,
    pub author: Author,
    pub text: String,
    pub time: String,
    pub addressed: bool,
    pub reply_to: Value,
    pub data: Value,
}

/// An event once the host has identified its author. It never changes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trigger {
    pub id: String,
    pub source: String,
    pub role: Role,
    pub person: Option<String>,
    pub event: Event,
}

/// A filter's answer, with its reason.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    Drop(String),
    Pass(String),
    Accept(String),
}
