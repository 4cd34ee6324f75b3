//! The host's one port: signed webhooks, devices' links, and the API behind its token. `docs/api.md` lists the routes.

mod hooks;
mod link;
mod memory;
mod orders;
pub mod plugins;
mod reading;
pub mod supervision;
pub mod views;

use crate::host::Host;
use axum::{
    Json, Router,
    extract::{DefaultBodyLimit, FromRequest, FromRequestParts, Request, State, rejection},
    http::{StatusCode, header::AUTHORIZATION},
    middleware::{self, Next},
    response::{IntoResponse, Response},
    routing::{delete, get, post},
};
use reeve_protocol::Digest;
use serde::de::DeserializeOwned;
use serde_json::json;
use std::sync::{Arc, atomic::Ordering};
use subtle::ConstantTimeEq;

/// GitHub sends no more.
pub const LARGEST_BODY: usize = 25 << 20;
const SCHEME: &[u8] = b"Bearer ";

type Shared = State<Arc<Host>>;
type Answer<T> = Result<Json<T>, Failure>;

pub fn routes(host: Arc<Host>, token: &str) -> Router {
    let api = Router::new()
        .route("/status", get(reading::status))
        .route("/tasks", get(reading::tasks))
        .route("/tasks/{id}", get(reading::task))
        .route("/tasks/{id}/{verb}", post(orders::control_task))
        .route("/triggers", get(reading::triggers))
        .route("/triggers/{id}/promote", post(orders::promote))
        .route("/messages", get(reading::messages))
        .route("/skipped", get(reading::skipped))
        .route("/why/{id}", get(memory::why))
        .route("/chat", post(orders::chat))
        .route("/approvals", get(reading::approvals))
        .route("/approvals/{id}", post(orders::answer))
        .route("/devices", get(reading::devices))
        .route("/devices/{id}/revoke", post(orders::revoke_device))
        .route("/invitations", post(orders::invite))
        .route("/grants", get(reading::grants))
        .route("/grants/{id}", get(reading::grant))
        .route("/grants/{id}/revoke", post(orders::revoke_grant))
        .route("/schedules", get(reading::schedules))
        .route("/schedules/{id}", delete(orders::unschedule))
        .merge(plugins::routes())
        .merge(supervision::routes())
        .nest("/memory", memory::routes())
        .layer(middleware::from_fn_with_state(Digest::of(token), require_token));
    Router::new()
        .nest("/api/v1", api)
        .route("/hooks/{channel}", post(hooks::receive))
        .route("/healthz", get(health))
        .route(reeve_daemon::link::ROUTE, get(link::upgrade))
        .fallback(async || Failure(StatusCode::NOT_FOUND, "There is no such route.".into()))
        .layer(DefaultBodyLimit::max(LARGEST_BODY))
        .with_state(host)
}

async fn require_token(
    State(token): State<Digest>,
    request: Request,
    next: Next,
) -> Result<Response, Failure> {
    let header = request.headers().get(AUTHORIZATION).map(|value| value.as_bytes());
    let given = header
        .and_then(|value| value.split_at_checked(SCHEME.len()))
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case(SCHEME))
        .map(|(_, given)| Digest::of(given.trim_ascii_start()));
    if !given.is_some_and(|given| given.0.ct_eq(&token.0).into()) {
        return Err(Failure(StatusCode::UNAUTHORIZED, "This takes the host's API token.".into()));
    }
    Ok(next.run(request).await)
}

async fn health(State(host): Shared) -> Result<&'static str, Failure> {
    let is_ready = host.ready.load(Ordering::Relaxed);
    is_ready.then_some("ok\n").ok_or(Failure(StatusCode::SERVICE_UNAVAILABLE, "The host is starting.".into()))
}

/// Every error has the shape `{"error": "…"}`.
struct Failure(StatusCode, String);

impl Failure {
    fn not_found(what: &str) -> Self {
        Self(StatusCode::NOT_FOUND, format!("There is no such {what}."))
    }

    fn bad_request(why: impl ToString) -> Self {
        Self(StatusCode::BAD_REQUEST, why.to_string())
    }

    fn refused(why: impl ToString) -> Self {
        Self(StatusCode::CONFLICT, why.to_string())
    }
}

impl<E: Into<anyhow::Error>> From<E> for Failure {
    fn from(error: E) -> Self {
        let error = format!("{:#}", error.into());
        tracing::error!("a request failed: {error}");
        Self(StatusCode::INTERNAL_SERVER_ERROR, error)
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        (self.0, Json(json!({ "error": self.1 }))).into_response()
    }
}

/// A JSON body, refused in the API's own shape.
struct Body<T>(T);

impl<T: DeserializeOwned, S: Send + Sync> FromRequest<S> for Body<T> {
    type Rejection = Failure;

    async fn from_request(request: Request, state: &S) -> Result<Self, Failure> {
        let bytes = axum::body::Bytes::from_request(request, state).await;
        let bytes = bytes.map_err(|error| Failure(error.status(), error.body_text()))?;
        serde_json::from_slice(&bytes).map(Self).map_err(Failure::bad_request)
    }
}

/// A query string, likewise.
struct Query<T>(T);

impl<T: DeserializeOwned, S: Send + Sync> FromRequestParts<S> for Query<T> {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut axum::http::request::Parts, _: &S) -> Result<Self, Failure> {
        let refuse = |error: rejection::QueryRejection| Failure::bad_request(error.body_text());
        axum::extract::Query::try_from_uri(&parts.uri).map(|query| Self(query.0)).map_err(refuse)
    }
}
