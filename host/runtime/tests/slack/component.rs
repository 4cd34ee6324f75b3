//! A chat channel's component, with as little of the host around it as it needs. The Feishu tests use it too.

use reeve_core::event::Event;
use reeve_runtime::{
    Action, Channel, ChannelError, ChannelInput, Outgoing, Received, Runtime, Service, ServiceError,
    ServiceRequest, ServiceResponse, builtins,
};
use serde_json::{Value, json};
use std::time::{SystemTime, UNIX_EPOCH};
use std::{error::Error, path::Path, sync::Arc};
use tokio::sync::OnceCell;

/// Adds what the named credential stands for.
pub type Sign = Box<dyn Fn(&str, reqwest::RequestBuilder) -> reqwest::RequestBuilder + Send + Sync>;

pub struct Component {
    pub state: Value,
    /// The names of the secret settings.
    pub secrets: &'static str,
    /// How far the host's clock is ahead, in milliseconds.
    pub ahead: u64,
    channel: &'static Channel,
    http: Arc<Http>,
}

pub fn outgoing(kind: &str, id: &str, to: &Event, text: &str) -> Outgoing {
    let (reply_to, text) = (to.reply_to.clone(), text.into());
    Outgoing { id: id.into(), kind: kind.into(), reply_to, text, maybe_sent: false, data: json!({}) }
}

pub fn post(id: &str, to: &str, text: &str) -> Outgoing {
    let (reply_to, text, data) = (Value::Null, text.into(), json!({ "to": to }));
    Outgoing { id: id.into(), kind: "post".into(), reply_to, text, maybe_sent: false, data }
}

pub fn again(message: Outgoing) -> Outgoing {
    Outgoing { maybe_sent: true, ..message }
}

pub fn texts(events: &[Event]) -> Vec<&str> {
    events.iter().map(|event| event.text.as_str()).collect()
}

impl Component {
    pub async fn load(name: &str, settings: Value, url: &str, secrets: &'static str, sign: Sign) -> Self {
        static CHANNEL: OnceCell<Channel> = OnceCell::const_new();
        let load = || async {
            let runtime = Runtime::new(&Path::new(env!("CARGO_TARGET_TMPDIR")).join("components")).unwrap();
            runtime.load_channel(name, builtins()[name].bytes, settings).await.unwrap()
        };
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
        let http = Arc::new(Http { client, url: url.into(), sign });
        Self { state: Value::Null, secrets, ahead: 0, channel: CHANNEL.get_or_init(load).await, http }
    }

    pub async fn input(&mut self, kind: &str, body: impl Into<Vec<u8>>) -> Result<Received, ChannelError> {
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_millis() as u64 + self.ahead;
        let meta = vec![(":now".into(), now.to_string()), (":secrets".into(), self.secrets.into())];
        let input = ChannelInput { kind: kind.into(), meta, body: body.into() };
        if kind == "inspect" {
            return self.channel.receive(input, &Value::Null, Arc::new(Offline)).await;
        }
        let received = self.channel.receive(input, &self.state, self.http.clone()).await?;
        self.state = received.state.clone().unwrap_or(self.state.take());
        Ok(received)
    }

    pub async fn event(&mut self, payload: &Value) -> Event {
        let mut received = self.input("webhook", payload.to_string()).await.unwrap();
        assert_eq!((received.events.len(), &received.skipped), (1, &vec![]), "{payload}");
        received.events.remove(0)
    }

    pub async fn skipped(&mut self, payload: &Value) -> String {
        let received = self.input("webhook", payload.to_string()).await.unwrap();
        assert_eq!((received.events, received.skipped.len()), (vec![], 1), "{payload}");
        received.skipped.concat()
    }

    /// Starts again, and obeys timers until the gap is fetched. Returns its events and what was skipped.
    pub async fn catch_up(&mut self) -> (Vec<Event>, Vec<String>) {
        let (mut events, mut skipped, mut kind) = (Vec::new(), Vec::new(), "start");
        loop {
            let received = self.input(kind, "").await.unwrap();
            events.extend(received.events);
            skipped.extend(received.skipped);
            match received.actions[..] {
                [Action::Timer { after_ms: 300_000 }] => return (events, skipped),
                [Action::Timer { after_ms }] => {
                    tokio::time::sleep(std::time::Duration::from_millis(after_ms)).await
                }
                _ => panic!("{:?}", received.actions),
            }
            kind = "timer";
        }
    }

    pub async fn deliver(&self, message: Outgoing) -> Result<String, ChannelError> {
        self.channel.deliver(message, &self.state, self.http.clone()).await
    }

    pub async fn history(&self, of: &Event) -> Vec<Value> {
        serde_json::from_str(&self.deliver(outgoing("history", "out_h", of, "")).await.unwrap()).unwrap()
    }
}

struct Offline;

#[async_trait::async_trait]
impl Service for Offline {
    async fn send(&self, request: ServiceRequest) -> Result<ServiceResponse, ServiceError> {
        panic!("a saved file led to a request for {}", request.path)
    }
}

struct Http {
    client: reqwest::Client,
    url: String,
    sign: Sign,
}

#[async_trait::async_trait]
impl Service for Http {
    async fn send(&self, request: ServiceRequest) -> Result<ServiceResponse, ServiceError> {
        self.exchange(request).await.map_err(|error| ServiceError::Unanswered(error.to_string()))
    }
}

impl Http {
    async fn exchange(&self, request: ServiceRequest) -> Result<ServiceResponse, Box<dyn Error>> {
        let base = if request.path.starts_with('/') { self.url.as_str() } else { "" };
        let url = reqwest::Url::parse(&format!("{base}{}", request.path))?;
        assert_eq!(url.origin(), reqwest::Url::parse(&self.url)?.origin());
        let plain = self.client.request(request.method.parse()?, url).body(request.body);
        let plain = request.headers.into_iter().fold(plain, |plain, (name, value)| plain.header(name, value));
        let response = (self.sign)(&request.credential.unwrap_or_default(), plain).send().await?;
        let (status, mut headers) = (response.status().as_u16(), Vec::new());
        for (name, value) in response.headers() {
            headers.push((name.to_string(), value.to_str()?.into()));
        }
        Ok(ServiceResponse { status, headers, body: response.bytes().await?.into() })
    }
}
