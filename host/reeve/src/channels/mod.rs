//! A configured channel: its component, and the secrets that the host uses on its behalf.

mod service;

use crate::{host::Host, ingest, keys, plugins::Section, scheduler::backoff};
use anyhow::Result;
use axum::http::HeaderMap;
use hmac::{Hmac, KeyInit, Mac};
use reeve_core::{admission::Mode, etiquette::Style};
use reeve_daemon::secret::SecretSource;
use reeve_runtime::{ChannelError, ChannelInput, ChannelManifest, Outgoing, Runtime, Scheme, World};
use secrecy::ExposeSecret;
use serde_json::Value;
use service::Service;
use std::{
    collections::BTreeMap,
    sync::{Arc, atomic::AtomicU64},
    time::Duration,
};
use url::Url;

/// The channel of `reeve chat`, which every host has.
pub const CHAT: &str = "chat";

pub struct Channel {
    pub name: String,
    pub component: reeve_runtime::Channel,
    pub manifest: ChannelManifest,
    pub mode: Mode,
    /// When it last took an input without fault.
    pub heard_at: AtomicU64,
    url: Option<Url>,
    secrets: BTreeMap<String, SecretSource>,
    http: tokio::sync::OnceCell<reqwest::Client>,
}

impl Channel {
    pub async fn load(runtime: &Runtime, mut section: Section<'_>) -> Result<Self> {
        let plugin = section.plugin(World::Channel)?;
        let (name, manifest) = (section.name.to_owned(), &plugin.manifest.channel);
        let url = section.take::<String>("url")?.or(manifest.url.clone()).map(|url| {
            let parsed = Url::parse(url.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
            parsed.ok_or_else(|| section.error("url", "expected a URL that starts with https:// or http://"))
        });
        let url = url.transpose()?;
        let mode = section.config.mode(&name, section.take("mode")?.unwrap_or_default());
        let mut secrets = BTreeMap::new();
        for key in manifest.secrets() {
            let source = section.require(key)?;
            section.config.secret(&source).map_err(|error| section.error(key, error))?;
            secrets.insert(key.into(), source);
        }
        let component = runtime.load_channel(&name, plugin.bytes, section.settings()).await;
        let component = component.map_err(|error| section.refusal(error))?;
        Ok(Self {
            name,
            component,
            manifest: manifest.clone(),
            mode,
            heard_at: crate::host::now().into(),
            url,
            secrets,
            http: Default::default(),
        })
    }

    /// Its name in the host's status.
    pub fn part(&self) -> String {
        format!("the channel {}", self.name)
    }

    pub fn style(&self) -> Style {
        match self.manifest.style {
            reeve_runtime::Style::Chat => Style::Chat,
            reeve_runtime::Style::Document => Style::Document,
        }
    }

    pub fn service(self: &Arc<Self>, host: &Arc<Host>) -> Arc<dyn reeve_runtime::Service> {
        Arc::new(Service { host: host.clone(), channel: self.clone() })
    }

    /// None until its `start` has succeeded once.
    pub async fn state(&self, host: &Host) -> reeve_store::Result<Option<Value>> {
        host.db.get(&keys::channel_state(&self.name)).await
    }

    /// Checks a webhook's signature as the manifest declares it.
    pub fn is_authentic(&self, host: &Host, headers: &HeaderMap, body: &[u8]) -> Result<bool> {
        let Some(signature) = &self.manifest.signature else { return Ok(false) };
        let Some(source) = self.secrets.get(&signature.secret) else { return Ok(false) };
        let given = headers.get(&signature.header).map(|value| value.as_bytes()).unwrap_or_default();
        let Some(given) = given.strip_prefix(signature.prefix.as_bytes()) else { return Ok(false) };
        let key = host.config.secret(source)?;
        Ok(match signature.scheme {
            Scheme::HmacSha256Hex => {
                let mac =
                    Hmac::<sha2::Sha256>::new_from_slice(key.expose_secret().as_bytes())?.chain_update(body);
                let given = data_encoding::HEXLOWER_PERMISSIVE.decode(given);
                given.is_ok_and(|given| mac.verify_slice(&given).is_ok())
            }
        })
    }

    pub async fn deliver(
        self: &Arc<Self>,
        host: &Arc<Host>,
        message: Outgoing,
    ) -> Result<Result<String, ChannelError>> {
        let Some(state) = self.state(host).await? else { return Ok(Err(self.not_started())) };
        Ok(self.component.deliver(message, &state, self.service(host)).await)
    }

    pub fn not_started(&self) -> ChannelError {
        ChannelError::Retry {
            reason: format!("the channel {} has yet to reach its service", self.name),
            after_ms: None,
        }
    }

    /// Gives the component its `start` input. The host's status shows a failure.
    pub async fn start(self: &Arc<Self>, host: &Arc<Host>) -> bool {
        let part = self.part();
        let input = ChannelInput { kind: "start".into(), ..Default::default() };
        let started = ingest::ingest(host, self, input).await;
        match &started {
            Ok(_) => host.problems.clear(&part),
            Err(error) => host.problems.set(&part, error),
        }
        started.is_ok()
    }

    /// Starts it, and keeps it running until [`Self::close`]. The handle ends after the first attempt.
    pub fn open(self: &Arc<Self>, host: &Arc<Host>) -> tokio::task::JoinHandle<()> {
        let (channel, host) = (self.clone(), host.clone());
        tokio::spawn(async move {
            if !channel.start(&host).await {
                tokio::spawn(async move { channel.keep_starting(&host).await });
            }
        })
    }

    pub async fn keep_starting(self: &Arc<Self>, host: &Arc<Host>) {
        for failures in 0.. {
            tokio::time::sleep(backoff(failures, Duration::from_secs(60))).await;
            if self.start(host).await {
                return;
            }
        }
    }
}
