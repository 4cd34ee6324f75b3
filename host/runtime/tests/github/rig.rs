use reeve_core::event::Event;
use reeve_runtime::{
    Channel, ChannelError, ChannelInput, Outgoing, Received, Runtime, Service, ServiceError, ServiceRequest,
    ServiceResponse, builtins,
};
use reeve_standins::github::{GitHub, Repository, User, Webhook};
use serde_json::{Value, json};
use std::{error::Error, path::Path, sync::Arc};
use tokio::sync::OnceCell;

const TOKEN: &str = "dummy-token";

pub struct Rig {
    pub github: GitHub,
    pub state: Value,
    channel: &'static Channel,
    http: Arc<Http>,
}

pub fn app() -> Repository {
    Repository::private(70, "team/app")
}

pub fn member() -> User {
    User::new(1, "member")
}

pub fn stranger() -> User {
    User::new(2, "stranger")
}

pub fn reply(id: &str, to: &Event, text: &str) -> Outgoing {
    let (reply_to, text) = (to.reply_to.clone(), text.into());
    Outgoing { id: id.into(), kind: "reply".into(), reply_to, text, maybe_sent: false, data: json!({}) }
}

impl Rig {
    pub async fn started() -> Self {
        let mut rig = Self::with_token(TOKEN).await;
        rig.state = rig.start().await.unwrap().state.unwrap();
        rig
    }

    pub async fn with_token(token: &str) -> Self {
        static CHANNEL: OnceCell<Channel> = OnceCell::const_new();
        let load = || async {
            let runtime = Runtime::new(&Path::new(env!("CARGO_TARGET_TMPDIR")).join("components")).unwrap();
            runtime.load_channel("github", builtins()["github"].bytes, json!({})).await.unwrap()
        };
        let channel = CHANNEL.get_or_init(load).await;
        let github = GitHub::start(TOKEN, "dummy-secret").await;
        let client = reqwest::Client::builder()
            .no_proxy()
            .tls_certs_only([])
            .redirect(reqwest::redirect::Policy::none());
        let http = Http { client: client.build().unwrap(), url: github.url().into(), token: token.into() };
        Self { github, state: Value::Null, channel, http: Arc::new(http) }
    }

    pub async fn start(&self) -> Result<Received, ChannelError> {
        let input = ChannelInput { kind: "start".into(), ..ChannelInput::default() };
        self.channel.receive(input, &self.state, self.http.clone()).await
    }

    pub async fn bytes(
        &self,
        kind: Option<&str>,
        body: impl Into<Vec<u8>>,
    ) -> Result<Received, ChannelError> {
        let meta = kind.map(|kind| ("x-github-event".into(), kind.into())).into_iter().collect();
        let input = ChannelInput { kind: "webhook".into(), meta, body: body.into() };
        self.channel.receive(input, &self.state, self.http.clone()).await
    }

    pub async fn receive(&self, webhook: &Webhook) -> Result<Received, ChannelError> {
        self.bytes(Some(&webhook.event), webhook.body.to_string()).await
    }

    pub async fn event(&self, webhook: &Webhook) -> Event {
        let mut received = self.receive(webhook).await.unwrap();
        assert_eq!((received.events.len(), &received.skipped), (1, &vec![]));
        received.events.remove(0)
    }

    pub async fn skipped(&self, webhook: &Webhook) -> String {
        let received = self.receive(webhook).await.unwrap();
        assert_eq!((received.events, received.skipped.len()), (vec![], 1));
        received.skipped.concat()
    }

    /// The event for a member's comment on an issue.
    pub async fn said(&self, number: u64, text: &str) -> Event {
        self.event(&self.github.comment(&app(), number, &member(), text)).await
    }

    pub async fn deliver(&self, message: Outgoing) -> Result<String, ChannelError> {
        self.channel.deliver(message, &self.state, self.http.clone()).await
    }
}

/// The host's part: it adds the credential as the manifest declares, and nothing else.
struct Http {
    client: reqwest::Client,
    url: String,
    token: String,
}

#[async_trait::async_trait]
impl Service for Http {
    async fn send(&self, request: ServiceRequest) -> Result<ServiceResponse, ServiceError> {
        self.exchange(request).await.map_err(|error| ServiceError::Unanswered(error.to_string()))
    }
}

impl Http {
    async fn exchange(&self, request: ServiceRequest) -> Result<ServiceResponse, Box<dyn Error>> {
        let path = request.path.strip_prefix(&self.url).unwrap_or(&request.path);
        assert!(path.starts_with('/'), "{path} is outside the service");
        let mut outgoing = self.client.request(request.method.parse()?, format!("{}{path}", self.url));
        for (name, value) in request.headers {
            outgoing = outgoing.header(name, value);
        }
        if let Some(name) = request.credential {
            let header = &builtins()["github"].manifest.channel.credentials[&name];
            outgoing = outgoing.header(&header.name, header.value(&self.token));
        }
        let response = outgoing.body(request.body).send().await?;
        let headers =
            response.headers().iter().map(|(name, value)| (name.to_string(), value.to_str().unwrap().into()));
        let (status, headers) = (response.status().as_u16(), headers.collect());
        Ok(ServiceResponse { status, headers, body: response.bytes().await?.into() })
    }
}
