use reeve_core::event::Event;
use reeve_runtime::{
    Channel, ChannelError, ChannelInput, LoadError, Outgoing, Received, Runtime, Service, ServiceError,
    ServiceRequest, ServiceResponse, builtins,
};
use serde_json::{Value, json};
use std::{
    io::Write,
    path::Path,
    process::{Command, Stdio},
    sync::Arc,
};
use tokio::sync::OnceCell;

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

pub fn reply(id: &str, to: &Event, text: &str) -> Outgoing {
    let (reply_to, text) = (to.reply_to.clone(), text.into());
    Outgoing { id: id.into(), kind: "reply".into(), reply_to, text, maybe_sent: false, data: json!({}) }
}

pub async fn load(settings: Value) -> Result<Channel, LoadError> {
    let runtime = Runtime::new(&Path::new(env!("CARGO_TARGET_TMPDIR")).join("components")).unwrap();
    runtime.load_channel("email", builtins()["email"].bytes, settings).await
}

impl Rig {
    pub async fn new() -> Self {
        static CHANNEL: OnceCell<Channel> = OnceCell::const_new();
        let settings = json!({ "address": " Reeve@Team.example ", "trusted_server": "MX.team.example" });
        let channel = CHANNEL.get_or_init(async || load(settings).await.unwrap()).await.clone();
        Self { state: Value::Null, now: NOW, meta: Vec::new(), channel }
    }

    pub async fn with(settings: Value) -> Self {
        // The first compiles it for all.
        let rig = Self::new().await;
        Self { channel: load(settings).await.unwrap(), ..rig }
    }

    pub async fn input(&self, kind: &str, body: impl Into<Vec<u8>>) -> Result<Received, ChannelError> {
        let mut meta = vec![(":now".into(), self.now.to_string())];
        meta.push(("people".into(), format!("other@team.example\n{MEMBER}")));
        meta.extend(self.meta.clone());
        let input = ChannelInput { kind: kind.into(), meta, body: body.into() };
        self.channel.receive(input, &self.state, Arc::new(Offline)).await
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
        let composed = self.channel.deliver(message, &self.state, Arc::new(Offline)).await?;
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

struct Offline;

#[async_trait::async_trait]
impl Service for Offline {
    async fn send(&self, request: ServiceRequest) -> Result<ServiceResponse, ServiceError> {
        panic!("the component asked for {}", request.path)
    }
}
