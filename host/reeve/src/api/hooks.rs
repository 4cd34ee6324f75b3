//! Webhooks. One is acknowledged only once its triggers are durable.

use super::{Answer, Failure, LARGEST_BODY, Path, Shared};
use crate::{
    channels::Channel,
    host::Host,
    ingest::{self, Ingested},
    pressure::{self, MOST_IN_FLIGHT, Overloaded},
    server::Caller,
};
use axum::{
    Extension, Json,
    body::Bytes,
    extract::{State, rejection::BytesRejection},
    http::{HeaderMap, StatusCode},
};
use reeve_runtime::{ChannelError, ChannelInput, Fault};
use serde_json::{Value, json};
use std::sync::Arc;

/// A proxy may add its own credentials, which are not for a plugin.
const WITHHELD: [&str; 3] = ["authorization", "proxy-authorization", "cookie"];
/// A component that passes its limits on less than this is at fault itself.
const LARGE_BODY: usize = 1 << 20;

pub async fn receive(
    State(host): Shared,
    Path(name): Path,
    Extension(caller): Extension<Caller>,
    headers: HeaderMap,
    body: Result<Bytes, BytesRejection>,
) -> Answer<Value> {
    let channel = host.channel(&name).ok_or(Failure::not_found("webhook"))?;
    let verifier = channel.verifier.as_ref().ok_or(Failure::not_found("webhook"))?;
    let body = body.map_err(|error| match error.status() {
        StatusCode::PAYLOAD_TOO_LARGE => {
            Failure(error.status(), format!("The limit is {} MiB.", LARGEST_BODY >> 20))
        }
        status => Failure(status, error.body_text()),
    })?;
    let unavailable =
        || Failure(StatusCode::SERVICE_UNAVAILABLE, "The host cannot read its webhook secret.".into());
    let opened =
        verifier.open(&host, &headers, body.into()).inspect_err(|error| tracing::error!("{error:#}"));
    let body =
        opened.map_err(|_| unavailable())?.map_err(|why| Failure(StatusCode::UNAUTHORIZED, why.into()))?;
    caller.authenticate();
    let is_withheld = |name: &str| WITHHELD.contains(&name) || name.eq_ignore_ascii_case(verifier.header());
    let passed = headers.iter().filter(|(name, _)| !is_withheld(name.as_str()));
    let meta =
        passed.filter_map(|(name, value)| Some((name.to_string(), value.to_str().ok()?.into()))).collect();
    let Json(mut taken) =
        take_in(&host, channel, ChannelInput { kind: "webhook".into(), meta, body }).await?;
    Ok(Json(taken.response.take().unwrap_or_else(|| json!(taken))))
}

pub async fn take_in(host: &Arc<Host>, channel: Arc<Channel>, input: ChannelInput) -> Answer<Ingested> {
    // A host that is stopping has no pulse, yet it answers its last requests: intake needs no lease.
    if !host.ending.is_cancelled() {
        host.cluster.may_act().map_err(|why| reeve_store::Error::Backend(why.into()))?;
    }
    let crowded =
        |_| Overloaded(format!("{MOST_IN_FLIGHT} deliveries from {} are being taken in", channel.name));
    let place = channel.intake.clone().try_acquire_owned().map_err(crowded)?;
    let size = input.body.len();
    let room = pressure::hold_bytes(host, size)?;
    // On a task of its own, so that a sender who hangs up cannot stop it between its commit and its wakes.
    let host = host.clone();
    let ingested = tokio::spawn(async move {
        let _held = (place, room);
        let error = match ingest::ingest(&host, &channel, input).await {
            Ok(ingested) => return Ok(Json(ingested)),
            Err(error) => error,
        };
        match error.downcast_ref() {
            Some(ChannelError::Fault(fault @ (Fault::Limit(_) | Fault::Time(_)))) if size > LARGE_BODY => {
                let why = format!("A delivery of {size} bytes is too large for this channel: {fault}.");
                channel.skip(&host, &why, None).await?;
                Err(Failure(StatusCode::PAYLOAD_TOO_LARGE, why))
            }
            _ => Err(refusal(error)),
        }
    });
    ingested.await?
}

fn refusal(error: anyhow::Error) -> Failure {
    match error.downcast_ref() {
        Some(ChannelError::Malformed(why) | ChannelError::Refused(why)) => Failure::bad_request(why),
        Some(ChannelError::Retry { reason, .. }) => Failure(StatusCode::SERVICE_UNAVAILABLE, reason.clone()),
        _ => error.into(),
    }
}
