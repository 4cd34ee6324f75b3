//! The routes of installed plugins.

use super::{
    Answer, Body, Failure, Query, Shared,
    views::{Outcome, Page},
};
use crate::{
    host::Host,
    packages::Package,
    plugins::{
        desk::Desk,
        installing::{Installation, Options},
        keeping,
        shadow::{self, Comparison},
        tending::PluginView,
    },
};
use axum::{
    Json, Router,
    body::Bytes,
    extract::{DefaultBodyLimit, Path, State, rejection::BytesRejection},
    routing::{delete, get, post},
};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::sync::Arc;

/// With room for its manifest and signature.
const LARGEST_PACKAGE: usize = reeve_runtime::COMPONENT_BYTES + (1 << 20);

pub fn routes() -> Router<Arc<Host>> {
    Router::new()
        .route("/plugins", get(list).post(install).layer(DefaultBodyLimit::max(LARGEST_PACKAGE)))
        .route("/plugins/{name}", delete(remove))
        .route("/plugins/{name}/rollback", post(roll_back))
        .route("/settings/{table}", post(configure))
        .route("/reload", post(reload))
        .route("/shadow", get(differences))
}

/// Runs to its end even if the caller hangs up.
async fn order<T: Send + 'static>(
    work: impl Future<Output = anyhow::Result<T>> + Send + 'static,
) -> Answer<T> {
    tokio::spawn(work).await?.map(Json).map_err(|error| Failure::refused(format!("{error:#}")))
}

async fn desk(host: &Arc<Host>) -> Desk {
    let mut desk = Desk::of(host).await;
    // A file that does not parse shows in the status, and must not stand in the way of a rollback.
    let _ = desk.read_file();
    desk
}

async fn list(State(host): Shared) -> Answer<Page<PluginView>> {
    Ok(Json(host.plugins().list().into_iter().collect()))
}

async fn install(
    State(host): Shared,
    Query(options): Query<Options>,
    body: Result<Bytes, BytesRejection>,
) -> Answer<Installation> {
    let bytes = body.map_err(|error| Failure(error.status(), error.body_text()))?;
    let package = tokio::task::spawn_blocking(move || Package::from_bytes(&bytes)).await?;
    let package = package.map_err(|error| Failure::bad_request(format!("{error:#}")))?;
    order(async move { desk(&host).await.install(&package, &options).await }).await
}

async fn roll_back(State(host): Shared, Path(name): Path<String>) -> Answer<Outcome> {
    order(async move { Ok(Outcome { outcome: desk(&host).await.roll_back(&name).await? }) }).await
}

async fn remove(State(host): Shared, Path(name): Path<String>) -> Answer<Outcome> {
    order(async move { Ok(Outcome { outcome: desk(&host).await.remove(&name).await? }) }).await
}

async fn configure(
    State(host): Shared,
    Path(table): Path<String>,
    Body(settings): Body<Value>,
) -> Answer<Outcome> {
    order(async move { Ok(Outcome { outcome: Desk::of(&host).await.configure(&table, settings).await? }) })
        .await
}

async fn reload(State(host): Shared) -> Answer<Outcome> {
    let done = Outcome { outcome: "The file's plugin tables are in force.".into() };
    order(async move { keeping::reload(&host).await.map(|()| done) }).await
}

#[derive(Serialize, Deserialize)]
pub struct ShadowView {
    /// Events as they arrived at this host, since the shadow began or the host did.
    pub live: Comparison,
    pub replayed: Comparison,
}

async fn differences(State(host): Shared) -> Answer<ShadowView> {
    let plugins = host.plugins();
    let shadow = plugins.shadow.as_ref().ok_or(Failure::refused("No filter runs in shadow."))?;
    let replayed = shadow::replay(&host.db, &plugins.filters, &shadow.chain).await?;
    Ok(Json(ShadowView { live: shadow.live().await, replayed }))
}
