//! For whoever runs the host: its health, its figures and its backups.

use super::{
    Access, Answer, Failure, Shared, Table, approvals,
    guard::Gate,
    table::{Described, respond},
    triggers::visible_message,
    views::{ChannelView, MessageView, Status},
};
use crate::{
    access::Viewer,
    channels::Channel,
    history::{self, History},
    host::Host,
    keys, outbox, pressure, records,
};
use axum::{
    Extension, Json,
    body::Body,
    extract::State,
    http::{StatusCode, header::CONTENT_TYPE, request::Parts},
    response::{IntoResponse, Response},
};
use reeve_store::Range;
use schemars::SchemaGenerator;
use serde_json::{Value, json};
use std::{
    collections::BTreeMap,
    sync::{Arc, atomic::Ordering},
};

const PARKED_SHOWN: usize = 20;
const BACKUP_TYPE: &str = "application/jsonl";

pub fn routes(table: &mut Table) {
    table.add("GET /status", Access::SignedIn, "Show what is going on, and what is wrong", show_status);
    table.add(
        "GET /history",
        Access::SignedIn,
        "Show spend, queues and completion times over time",
        show_history,
    );
    table.add_recorded("GET /backup", Access::Host, "Take a backup", backup);
}

pub async fn health(State(host): Shared) -> Result<&'static str, Failure> {
    let is_ready = host.ready.load(Ordering::Relaxed);
    let why = if host.ending.is_cancelled() { "The host is stopping." } else { "The host is starting." };
    let health =
        is_ready.then_some(()).ok_or(why).and(host.cluster.may_act().or(Err("The store is out of reach.")));
    // Anybody may ask, so the cause is left to the status.
    let health =
        health.and(host.problems.get(pressure::DISK).map_or(Ok(()), |_| Err("The store cannot be written.")));
    health.map(|()| "ok\n").map_err(|why| Failure(StatusCode::SERVICE_UNAVAILABLE, why.into()))
}

/// They are only counts, so a host that no other machine can reach asks for no token.
pub async fn metrics(
    State(host): Shared,
    Extension(gate): Extension<Gate>,
    request: Parts,
) -> Result<Response, Failure> {
    if !crate::up::is_local(&host.config) {
        gate.identify(&request).await?;
    }
    let text = metrics_text(&host).await?;
    Ok(([(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text).into_response())
}

pub async fn parked(host: &Host, viewer: &Viewer) -> anyhow::Result<Vec<MessageView>> {
    let mut seen = Vec::new();
    for id in host.db.values::<String>(Range::below(keys::PARKED, PARKED_SHOWN).reversed()).await? {
        seen.extend(visible_message(host, viewer, &id).await?.map(MessageView::from));
    }
    Ok(seen)
}

pub async fn metrics_text(host: &Host) -> anyhow::Result<String> {
    Ok(host.telemetry.metrics.text(&status(host, &Viewer::host(host)).await?)?)
}

pub async fn status(host: &Host, viewer: &Viewer) -> anyhow::Result<Status> {
    let mut tasks = BTreeMap::new();
    for task in records::latest_tasks(&host.db, keys::OPEN_TASKS, usize::MAX).await? {
        *tasks.entry(task.state.to_string()).or_default() += 1;
    }
    let waiting_for_router = crate::router::backlog(host).await?;
    let (approvals, parked) = (approvals::visible(host, viewer).await?.len(), parked(host, viewer).await?);
    let models = [
        ("router", &host.models.router),
        ("worker", &host.models.worker),
        ("watchdog", &host.models.watchdog),
    ];
    let others = host.cluster.others();
    let theirs = others.values().flat_map(|note| note.problems.clone());
    let problems: BTreeMap<_, _> =
        theirs.chain(host.problems.all()).chain(outbox::troubles(host).await?).collect();
    let view = |channel: &Arc<Channel>| {
        let parts = [channel.part(), outbox::part(&channel.name), pressure::DISK.into()];
        ChannelView::of(channel, parts.iter().any(|part| problems.contains_key(part)))
    };
    Ok(Status {
        hosts: 1 + others.len(),
        channels: host.plugins().channels.values().map(view).collect(),
        version: env!("CARGO_PKG_VERSION").into(),
        models: models.map(|(role, model)| (role.into(), model.name().into())).into(),
        problems,
        waiting_for_router,
        tasks,
        approvals,
        parked,
        devices: host.devices.all().into_iter().map(Into::into).collect(),
    })
}

async fn show_status(State(host): Shared, viewer: Viewer) -> Answer<Status> {
    Ok(Json(status(&host, &viewer).await?))
}

async fn show_history(State(host): Shared) -> Answer<History> {
    Ok(Json(history::read(&host).await?))
}

struct Backup(Body);

impl IntoResponse for Backup {
    fn into_response(self) -> Response {
        ([(CONTENT_TYPE, BACKUP_TYPE)], self.0).into_response()
    }
}

impl Described for Result<Backup, Failure> {
    fn describe(operation: &mut Value, _: &mut SchemaGenerator) {
        respond(operation, BACKUP_TYPE, json!({ "type": "string" }));
    }
}

async fn backup(State(host): Shared) -> Result<Backup, Failure> {
    Ok(Backup(Body::from_stream(reeve_store::backup::write(host.db.snapshot().await?))))
}
