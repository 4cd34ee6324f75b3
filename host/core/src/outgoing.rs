//! A message on its way to a thread.

use reeve_protocol::{Audience, Millis, Taint};
use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Outgoing {
    pub id: String,
    pub channel: String,
    pub thread: String,
    pub audience: Audience,
    pub trigger: String,
    /// The task that it speaks for.
    pub task: Option<String>,
    pub reply_to: Value,
    pub text: String,
    pub taint: Taint,
    pub at: Millis,
    /// Counted before each try, so that after a crash the channel looks before it sends.
    pub attempts: u32,
    pub delivery: Delivery,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "state", rename_all = "snake_case")]
pub enum Delivery {
    /// `not_before` is when the service, or quiet hours, let it go.
    Pending {
        not_before: Millis,
        reason: Option<String>,
    },
    Sent {
        receipt: String,
    },
    Parked {
        reason: String,
    },
}
