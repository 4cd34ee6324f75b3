//! A built-in channel that has no service to reach. The calendar's tests use it too.

use reeve_runtime::{
    Channel, ChannelError, ChannelInput, LoadError, Outgoing, Received, Runtime, Service, ServiceError,
    ServiceRequest, ServiceResponse, builtins,
};
use serde_json::{Value, json};
use std::{
    path::Path,
    sync::{Arc, LazyLock},
};
use tokio::sync::Mutex;

pub struct Offline(Channel);

struct NoService;

#[async_trait::async_trait]
impl Service for NoService {
    async fn send(&self, request: ServiceRequest) -> Result<ServiceResponse, ServiceError> {
        panic!("the component asked for {}", request.path)
    }
}

impl Offline {
    pub async fn load(name: &str, settings: Value) -> Result<Self, LoadError> {
        // One at a time, so that only the first compiles it.
        static RUNTIME: LazyLock<Mutex<Runtime>> = LazyLock::new(|| {
            Runtime::new(&Path::new(env!("CARGO_TARGET_TMPDIR")).join("components")).unwrap().into()
        });
        RUNTIME.lock().await.load_channel(name, builtins()[name].bytes, settings).await.map(Self)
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
