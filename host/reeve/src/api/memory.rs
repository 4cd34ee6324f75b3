//! The routes that read, correct and delete what Reeve remembers.

use super::{
    Answer, Body, Failure, Query, Shared,
    orders::outcome,
    views::{Outcome, Page, Why},
};
use crate::{
    host::Host,
    keys,
    memory::{
        self,
        erasure::{self, Subject},
        notes, search,
        view::RecordView,
    },
};
use axum::{
    Json, Router,
    extract::{Path, State},
    routing::{delete, get, post},
};
use reeve_core::memory::note::{Note, Scribe};
use serde::Deserialize;
use std::sync::Arc;

pub fn routes() -> Router<Arc<Host>> {
    Router::new()
        .route("/search", get(search))
        .route("/notes", get(list))
        .route("/people/{who}", delete(forget_person))
        .route("/{id}", get(show).delete(forget))
        .route("/{id}/correct", post(correct))
}

pub async fn why(State(host): Shared, Path(id): Path<String>) -> Answer<Why> {
    let why = crate::why::tell(&host, &id).await?;
    why.map(Json).ok_or(Failure::not_found("trigger, task, thread or message"))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Search {
    query: String,
}

async fn search(State(host): Shared, Query(Search { query }): Query<Search>) -> Answer<Page<RecordView>> {
    Ok(Json(search::find(&host.db, None, &query).await?.into_iter().map(Into::into).collect()))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Listing {
    limit: Option<usize>,
}

async fn list(State(host): Shared, Query(Listing { limit }): Query<Listing>) -> Answer<Page<RecordView>> {
    Ok(Json(notes::latest(&host.db, None, limit.unwrap_or(100)).await?.into_iter().map(Into::into).collect()))
}

async fn show(State(host): Shared, Path(id): Path<String>) -> Answer<RecordView> {
    let view = match host.db.get::<Note>(&keys::note(&id)).await? {
        Some(note) => Some(note.into()),
        None => memory::index::document(&host.db, &id).await?.map(Into::into),
    };
    view.map(Json).ok_or(Failure::not_found("record"))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Correction {
    text: String,
}

fn operator(host: &Host) -> Scribe {
    Scribe::operator(host.config.people.operator().name)
}

async fn correct(
    State(host): Shared,
    Path(id): Path<String>,
    Body(Correction { text }): Body<Correction>,
) -> Answer<RecordView> {
    let kept = transact!(host, |txn| notes::keep(txn, &operator(&host), &text, Some(&id)).await?);
    kept.map(|note| Json(note.into())).map_err(Failure::refused)
}

async fn forget(State(host): Shared, Path(id): Path<String>) -> Answer<Outcome> {
    if id.starts_with("mem_") {
        return outcome(transact!(host, |txn| notes::forget(txn, &operator(&host), &id).await?));
    } else if id.starts_with("thr_") {
        return Err(Failure::bad_request("Name a note, an event, a task or a message."));
    }
    let summary: Option<reeve_core::memory::Summary> = host.db.get(&keys::summary(&id)).await?;
    let trigger = crate::why::trigger_of(&host.db, &id).await?.or(summary.map(|summary| summary.trigger));
    erase(host, Subject::Event(trigger.ok_or(Failure::not_found("record"))?)).await
}

async fn forget_person(State(host): Shared, Path(who): Path<String>) -> Answer<Outcome> {
    erase(host, Subject::Person(who)).await
}

async fn erase(host: Arc<Host>, subject: Subject) -> Answer<Outcome> {
    // On a task of its own, so that a caller who hangs up does not stop it halfway.
    outcome(tokio::spawn(async move { erasure::erase(&host, subject).await }).await??)
}
