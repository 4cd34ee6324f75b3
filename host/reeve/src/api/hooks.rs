//! Webhooks. One is acknowledged only once its triggers are durable.

use super::{Answer, Failure, LARGEST_BODY, Shared};
use crate::{
    channels::Channel,
    host::Host,
    ingest::{self, Ingested},
};
use axum::{
    Json,
    body::Bytes,
    extract::{Path, State, rejection::BytesRejection},
    http::{HeaderMap, StatusCode},
};
use reeve_runtime::{ChannelError, ChannelInput};
use std::sync::Arc;

/// A proxy may add its own credentials, which are not for a plugin.
const WITHHELD: [&str; 3] = ["authorization", "proxy-authorization", "cookie"];

pub async fn receive(
    State(host): Shared,
    Path(name): Path<String>,
    headers: HeaderMap,
    body: Result<Bytes, BytesRejection>,
) -> Answer<Ingested> {
    let channel = host.channel(&name).filter(|channel| channel.manifest.signature.is_some());
    let channel = channel.ok_or(Failure::not_found("webhook"))?;
    let body = body.map_err(|error| match error.status() {
        StatusCode::PAYLOAD_TOO_LARGE => {
            Failure(error.status(), format!("The limit is {} MiB.", LARGEST_BODY >> 20))
        }
        status => Failure(status, error.body_text()),
    })?;
    let unavailable =
        || Failure(StatusCode::SERVICE_UNAVAILABLE, "The host cannot read its webhook secret.".into());
    let is_authentic =
        channel.is_authentic(&host, &headers, &body).inspect_err(|error| tracing::error!("{error:#}"));
    if !is_authentic.map_err(|_| unavailable())? {
        return Err(Failure(StatusCode::UNAUTHORIZED, "The signature does not match.".into()));
    }
    let passed = headers.iter().filter(|(name, _)| !WITHHELD.contains(&name.as_str()));
    let meta =
        passed.filter_map(|(name, value)| Some((name.to_string(), value.to_str().ok()?.into()))).collect();
    take_in(&host, channel, ChannelInput { kind: "webhook".into(), meta, body: body.into() }).await
}

pub async fn take_in(host: &Arc<Host>, channel: Arc<Channel>, input: ChannelInput) -> Answer<Ingested> {
    // On a task of its own, so that a sender who hangs up cannot stop it between its commit and its wakes.
    let host = host.clone();
    let ingested = tokio::spawn(async move { ingest::ingest(&host, &channel, input).await });
    ingested.await?.map(Json).map_err(|error| match error.downcast_ref() {
        Some(ChannelError::Malformed(why) | ChannelError::Refused(why)) => Failure::bad_request(why),
        Some(ChannelError::Retry { reason, .. }) => Failure(StatusCode::SERVICE_UNAVAILABLE, reason.clone()),
        _ => error.into(),
    })
}
