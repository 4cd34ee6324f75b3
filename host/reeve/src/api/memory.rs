//! The routes below `/api/v1/memory`.

use super::Shared;
pub use super::reading::why;
use crate::{config::memory::Retention, host::Host};
use axum::{Json, Router, extract::State, routing::get};
use std::sync::Arc;

pub fn routes() -> Router<Arc<Host>> {
    Router::new().route("/retention", get(retention))
}

async fn retention(State(host): Shared) -> Json<Retention> {
    Json(host.config.memory.clone())
}
