//! The routes that change something. The token's holder acts as the first owner.

use super::{Answer, Body, Failure, Shared, hooks::take_in, views::Outcome};
use crate::{
    approvals::Approval,
    channels::CHAT,
    controls, devices,
    host::{Host, now, random_hex},
    ingest::Ingested,
    keys, schedules,
    timing::timestamp,
};
use axum::{
    Json,
    extract::{Path, State},
};
use reeve_core::control::{Order, Verb};
use reeve_protocol::{Call, Decision, PublicKey, Signature};
use reeve_runtime::ChannelInput;
use serde::Deserialize;
use serde_json::{Value, json};
use url::Url;

const LONGEST_INVITATION_MINUTES: u32 = 7 * 24 * 60;

pub fn outcome(outcome: controls::Outcome) -> Answer<Outcome> {
    outcome.map(|outcome| Json(Outcome { outcome })).map_err(Failure::refused)
}

pub async fn obey(host: &Host, verb: Verb, id: String) -> Answer<Outcome> {
    let (actor, order) = (host.config.people.operator(), Order { verb, target: Some(id) });
    outcome(transact!(host, |txn| controls::obey(host, txn, &actor, None, &order).await?))
}

pub async fn control_task(State(host): Shared, Path((id, verb)): Path<(String, String)>) -> Answer<Outcome> {
    let verb = match verb.as_str() {
        "stop" => Verb::Stop,
        "pause" => Verb::Pause,
        "resume" => Verb::Resume,
        "retry" => Verb::Retry,
        _ => return Err(Failure::not_found("route")),
    };
    host.task(&id).await?.ok_or(Failure::not_found("task"))?;
    obey(&host, verb, id).await
}

pub async fn promote(State(host): Shared, Path(id): Path<String>) -> Answer<Outcome> {
    obey(&host, Verb::Promote, id).await
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Line {
    text: String,
    conversation: Option<String>,
    /// With `conversation`, it makes a repeat harmless.
    id: Option<String>,
}

pub async fn chat(State(host): Shared, Body(line): Body<Line>) -> Answer<Ingested> {
    let id = line.id.map_or_else(random_hex, Ok)?;
    let body = json!({
        "person": host.config.people.operator().name,
        "conversation": line.conversation.as_ref().unwrap_or(&id),
        "id": id,
        "text": line.text,
        "time": timestamp(now()),
    });
    let input = ChannelInput { kind: "line".into(), meta: Vec::new(), body: body.to_string().into() };
    take_in(&host, host.plugins().channels[CHAT].clone(), input).await
}

#[derive(Deserialize)]
#[serde(tag = "answer", rename_all = "snake_case", deny_unknown_fields)]
pub enum Verdict {
    Approve,
    Deny,
    Countersign { key: PublicKey, signature: Signature },
}

pub async fn answer(
    State(host): Shared,
    Path(id): Path<String>,
    Body(verdict): Body<Verdict>,
) -> Answer<Outcome> {
    let approval: Approval =
        host.db.get(&keys::approval(&id)).await?.ok_or(Failure::not_found("approval"))?;
    match (verdict, approval.device) {
        (Verdict::Approve, _) => obey(&host, Verb::Approve, id).await,
        (Verdict::Deny, _) => obey(&host, Verb::Deny, id).await,
        (Verdict::Countersign { .. }, None) => {
            Err(Failure::refused("No device asks for this one; just approve it."))
        }
        (Verdict::Countersign { key, signature }, Some((device, _))) => {
            let call =
                Call::Decide { approval: id.clone(), decision: Decision::Countersign { key, signature } };
            let decided = host.devices.ask(&device, &call).await;
            outcome(
                decided.map(|_| format!("Countersigned {id}.")).map_err(|why| format!("The device: {why}.")),
            )
        }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Invite {
    /// Where the device will reach this host.
    url: Url,
    name: Option<String>,
    minutes: Option<u32>,
}

pub async fn invite(State(host): Shared, Body(Invite { url, name, minutes }): Body<Invite>) -> Answer<Value> {
    let minutes = minutes.unwrap_or(60);
    if !matches!(url.scheme(), "http" | "https") {
        return Err(Failure::bad_request("`url` starts with https:// or http://."));
    } else if minutes > LONGEST_INVITATION_MINUTES {
        return Err(Failure::bad_request(format!(
            "An invitation lasts at most {LONGEST_INVITATION_MINUTES} minutes."
        )));
    }
    let expires = now() + u64::from(minutes) * 60_000;
    let invitation = devices::invite(&host, url, name, expires).await?;
    Ok(Json(json!({ "invitation": invitation.encode(), "expires": timestamp(expires) })))
}

pub async fn revoke_device(State(host): Shared, Path(id): Path<String>) -> Answer<Outcome> {
    outcome(devices::revoke(&host, &id).await?)
}

pub async fn revoke_grant(State(host): Shared, Path(id): Path<String>) -> Answer<Outcome> {
    let found = host.devices.list_grants(Some(&id)).await.pop();
    let (device, _) = found.ok_or(Failure::not_found("grant on a connected device"))?;
    let revoked = host.devices.ask(&device, &Call::Revoke { grant: id.clone() }).await;
    outcome(
        revoked
            .map(|_| format!("Revoked {id}. Its processes have ended."))
            .map_err(|why| format!("The device: {why}.")),
    )
}

pub async fn unschedule(State(host): Shared, Path(id): Path<String>) -> Answer<Outcome> {
    let actor = host.config.people.operator();
    outcome(transact!(host, |txn| schedules::remove(&host, txn, &id, &actor, None).await?))
}
