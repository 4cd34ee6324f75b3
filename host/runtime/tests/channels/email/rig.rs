use crate::host::{NoService, load};
use reeve_core::event::Event;
use reeve_runtime::{Channel, ChannelError, ChannelInput, Outgoing, Received};
use serde_json::{Value, json};
use std::{
    io::Write,
    process::{Command, Stdio},
    sync::Arc,
};

pub const MEMBER: &str = "member@team.example";
pub const STRANGER: &str = "stranger@far.example";
/// 2027-01-15T08:00:00Z
const NOW: u64 = 1_800_000_000_000;

pub struct Rig {
    pub state: Value,
    pub now: u64,
    /// Further meta of each mail.
    pub meta: Vec<(String, String)>,
    channel: Channel,
}

/// A mail to Reeve. `headers` come first, each with its line break.
pub fn mail(from: &str, headers: &str, body: &str) -> String {
    format!("{headers}From: {from}\nTo: reeve@team.example\nSubject: Totals\n\n{body}\n")
}

/// As the trusted server writes it.
pub fn pass(address: &str) -> String {
    let domain = address.split_once('@').unwrap().1;
    format!("Authentication-Results: mx.team.example; dmarc=pass header.from={domain}\n")
}

pub fn verified(from: &str, headers: &str, body: &str) -> String {
    mail(from, &(pass(from) + headers), body)
}

impl Rig {
    pub async fn new() -> Self {
        Self::with(json!({ "address": " Reeve@Team.example ", "trusted_server": "MX.team.example" })).await
    }

    pub async fn with(settings: Value) -> Self {
        Self {
            state: Value::Null,
            now: NOW,
            meta: Vec::new(),
            channel: load("email", settings).await.unwrap(),
        }
    }

    pub async fn input(&self, kind: &str, body: impl Into<Vec<u8>>) -> Result<Received, ChannelError> {
        let mut meta = vec![(":now".into(), self.now.to_string())];
        meta.push(("people".into(), format!("other@team.example\n{MEMBER}")));
        meta.extend(self.meta.clone());
        let input = ChannelInput { kind: kind.into(), meta, body: body.into() };
        self.channel.receive(input, &self.state, Arc::new(NoService)).await
    }

    /// It leaves the state as it was.
    pub async fn event(&self, mail: impl Into<Vec<u8>>) -> Event {
        self.input("mail", mail).await.unwrap().events.remove(0)
    }

    pub async fn is_taken_up(&mut self, mail: String) -> bool {
        let received = self.input("mail", mail).await.unwrap();
        self.state = received.state.unwrap();
        received.events[0].data["unanswerable"].is_null()
    }

    pub async fn deliver(&self, message: Outgoing) -> Result<Value, ChannelError> {
        let composed = self.channel.deliver(message, &self.state, Arc::new(NoService)).await?;
        Ok(serde_json::from_str(&composed).unwrap())
    }
}

/// What `reader.py` makes of a mail.
pub fn by_python(mail: &[u8]) -> Value {
    let mut python = Command::new("python3");
    python.args(["-c", include_str!("reader.py")]).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut python = python.spawn().unwrap();
    python.stdin.take().unwrap().write_all(mail).unwrap();
    serde_json::from_slice(&python.wait_with_output().unwrap().stdout).unwrap()
}
