//! A built-in channel that has no service to reach.

use crate::host::{NoService, load};
use reeve_runtime::{Channel, ChannelError, ChannelInput, LoadError, Outgoing, Received};
use serde_json::{Value, json};
use std::sync::Arc;

pub struct Offline(Channel);

impl Offline {
    pub async fn load(name: &str, settings: Value) -> Result<Self, LoadError> {
        load(name, settings).await.map(Self)
    }

    /// The path of the faulty setting, and the message.
    pub async fn problem(name: &str, settings: Value) -> String {
        match Self::load(name, settings).await.err().expect("the settings were accepted") {
            LoadError::Settings { path, message } => format!("{}: {message}", path.join(".")),
            other => panic!("{other}"),
        }
    }

    pub async fn receive(
        &self,
        kind: &str,
        meta: &[(&str, &str)],
        body: impl AsRef<[u8]>,
        state: &Value,
    ) -> Result<Received, ChannelError> {
        let meta = meta.iter().map(|&(name, value)| (name.into(), value.into())).collect();
        let input = ChannelInput { kind: kind.into(), meta, body: body.as_ref().into() };
        self.0.receive(input, state, Arc::new(NoService)).await
    }

    pub async fn assert_cannot_answer(&self) {
        let (id, kind, text) = ("out_1".into(), "reply".into(), "Done.".into());
        let message = Outgoing { id, kind, reply_to: Value::Null, text, maybe_sent: false, data: json!({}) };
        match self.0.deliver(message, &Value::Null, Arc::new(NoService)).await {
            Err(ChannelError::Refused(why)) => has(&why, "name a destination in its `answer_in`"),
            other => panic!("{other:?}"),
        }
    }
}

#[track_caller]
pub fn has(text: &str, part: &str) {
    assert!(text.contains(part), "`{part}` is not in: {text}");
}
