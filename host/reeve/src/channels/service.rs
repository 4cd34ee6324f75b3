//! A channel's HTTP: only to its own service, with the credential added here.

use super::Channel;
use crate::host::Host;
use reeve_runtime::{ServiceError, ServiceRequest, ServiceResponse};
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use secrecy::ExposeSecret;
use std::{sync::Arc, time::Duration};
use url::Url;

const TIMEOUT: Duration = Duration::from_secs(15);
const MOST_BYTES: usize = 15 << 20;
const HOST_HEADERS: [&str; 5] =
    ["host", "content-length", "transfer-encoding", "connection", "accept-encoding"];

pub struct Service {
    pub host: Arc<Host>,
    pub channel: Arc<Channel>,
}

fn is_below(url: &Url, base: &Url) -> bool {
    let rest = url.path().strip_prefix(base.path().trim_end_matches('/'));
    url.origin() == base.origin()
        && url.username().is_empty()
        && rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

fn forbidden(reason: impl ToString) -> ServiceError {
    ServiceError::Forbidden(reason.to_string())
}

fn unanswered(error: reqwest::Error) -> ServiceError {
    ServiceError::Unanswered(format!("{:#}", anyhow::Error::from(error.without_url())))
}

impl Channel {
    async fn client(&self, base: &Url) -> Result<&reqwest::Client, ServiceError> {
        let build = || async { crate::http_client(base).timeout(TIMEOUT).build() };
        self.http.get_or_try_init(build).await.map_err(unanswered)
    }
}

#[async_trait::async_trait]
impl reeve_runtime::Service for Service {
    async fn send(&self, request: ServiceRequest) -> Result<ServiceResponse, ServiceError> {
        let channel = &self.channel;
        let base = channel.url.as_ref().ok_or_else(|| forbidden("this channel has no service"))?;
        let url = match request.path.starts_with('/') {
            true => Url::parse(&format!("{}{}", base.as_str().trim_end_matches('/'), request.path)),
            false => Url::parse(&request.path),
        };
        let url = url.ok().filter(|url| is_below(url, base));
        let url = url.ok_or_else(|| forbidden("that is not below the channel's URL"))?;

        let mut headers = HeaderMap::new();
        for (name, value) in request.headers {
            let name = HeaderName::try_from(name).map_err(forbidden)?;
            if HOST_HEADERS.contains(&name.as_str()) {
                return Err(forbidden(format!("the host sets `{name}` itself")));
            }
            headers.append(name, HeaderValue::try_from(value).map_err(forbidden)?);
        }
        let mut secret = None;
        if let Some(name) = &request.credential {
            let found = channel.manifest.credentials.get(name).zip(channel.secrets.get(name));
            let (template, source) = found.ok_or_else(|| forbidden("the manifest has no such credential"))?;
            let read = self
                .host
                .config
                .secret(source)
                .map_err(|error| ServiceError::Unanswered(error.to_string()))?;
            let mut value = HeaderValue::try_from(template.value(read.expose_secret())).map_err(forbidden)?;
            value.set_sensitive(true);
            headers.insert(HeaderName::try_from(&template.name).map_err(forbidden)?, value);
            secret = Some(read);
        }

        let method = request.method.parse().map_err(forbidden)?;
        let sent =
            channel.client(base).await?.request(method, url).headers(headers).body(request.body).send();
        let mut response = sent.await.map_err(unanswered)?;
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(unanswered)? {
            body.extend(chunk);
            if body.len() > MOST_BYTES {
                return Err(ServiceError::Unanswered(format!(
                    "the answer is larger than {MOST_BYTES} bytes"
                )));
            }
        }
        // A service may echo the secret in an error, which the component would pass on.
        let scrub = |bytes: &[u8]| {
            let mut scrubber = reeve_daemon::broker::Scrubber::new(secret.as_slice());
            [scrubber.push(bytes), scrubber.finish()].concat()
        };
        let headers = response.headers().iter().map(|(name, value)| {
            (name.to_string(), String::from_utf8_lossy(&scrub(value.as_bytes())).into_owned())
        });
        Ok(ServiceResponse {
            status: response.status().as_u16(),
            headers: headers.collect(),
            body: scrub(&body),
        })
    }
}
