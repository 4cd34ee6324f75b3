//! The routes that read, correct and delete what Reeve remembers.

use super::{
    Access, Answer, Body, Failure, Path, Query, Shared, Table,
    paging::Paging,
    triggers,
    views::{Outcome, Page, outcome},
};
use crate::{
    access::Viewer,
    config::Standing,
    host::Host,
    keys,
    memory::{
        self,
        erasure::{self, Subject},
        notes, search,
        view::RecordView,
    },
};
use axum::{Json, extract::State};
use reeve_core::memory::note::{Note, Scribe};
use schemars::JsonSchema;
use serde::Deserialize;

pub fn routes(table: &mut Table) {
    table.add("GET /memory/search", Access::SignedIn, "Find the best matches in memory", search);
    table.add("GET /memory/notes", Access::SignedIn, "List the current notes, the newest first", list);
    table.add(
        "GET /memory/{id}",
        Access::SignedIn,
        "Show a note, an event, a task's summary or a message",
        show,
    );
    table.add_recorded("POST /memory/{id}/correct", Access::Members, "Correct a note", correct);
    table.add_recorded(
        "DELETE /memory/{id}",
        Access::Members,
        "Delete a note, or an event and all that came of it",
        forget,
    );
    table.add_recorded(
        "DELETE /memory/people/{who}",
        Access::Owners,
        "Delete a person's data",
        forget_person,
    );
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Search {
    query: String,
}

async fn search(
    State(host): Shared,
    viewer: Viewer,
    Query(Search { query }): Query<Search>,
) -> Answer<Page<RecordView>> {
    Ok(Json(
        search::find(&host.db, viewer.lane().as_ref(), &query).await?.into_iter().map(Into::into).collect(),
    ))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Listing {
    /// An earlier page's `next`.
    after: Option<u64>,
    /// 100 by default.
    limit: Option<usize>,
}

async fn list(
    State(host): Shared,
    viewer: Viewer,
    Query(Listing { after, limit }): Query<Listing>,
) -> Answer<Page<RecordView>> {
    let (db, viewer) = (&host.db, &viewer);
    let show = |id: String| async move {
        let current = db.get::<Note>(&keys::note(&id)).await?.filter(|note| note.replaced_by.is_none());
        Ok(current.filter(|note| viewer.recalls_note(note)).map(Into::into))
    };
    Paging { after, limit, newest: true }.of(&host, keys::NOTE_LOG, show).await
}

async fn note(host: &Host, viewer: &Viewer, id: &str) -> Result<Note, Failure> {
    let note = host.db.get::<Note>(&keys::note(id)).await?;
    note.filter(|note| viewer.recalls_note(note)).ok_or(Failure::not_found("note"))
}

async fn show(State(host): Shared, viewer: Viewer, Path(id): Path) -> Answer<RecordView> {
    if id.starts_with("mem_") {
        return Ok(Json(note(&host, &viewer, &id).await?.into()));
    }
    let document = memory::index::document(&host.db, &id).await?.filter(|document| viewer.recalls(document));
    document.map(|document| Json(document.into())).ok_or(Failure::not_found("record"))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Correction {
    text: String,
}

async fn correct(
    State(host): Shared,
    viewer: Viewer,
    Path(id): Path,
    Body(Correction { text }): Body<Correction>,
) -> Answer<RecordView> {
    note(&host, &viewer, &id).await?;
    let scribe = Scribe::operator(viewer.name);
    let kept = transact!(host, |txn| notes::keep(txn, &scribe, &text, Some(&id)).await?);
    kept.map(|note| Json(note.into())).map_err(Failure::refused)
}

async fn forget(State(host): Shared, viewer: Viewer, Path(id): Path) -> Answer<Outcome> {
    if id.starts_with("mem_") {
        note(&host, &viewer, &id).await?;
        let scribe = Scribe::operator(viewer.name);
        return outcome(transact!(host, |txn| notes::forget(txn, &scribe, &id).await?));
    } else if id.starts_with("thr_") {
        return Err(Failure::bad_request("Name a note, an event, a task or a message."));
    }
    let summary: Option<reeve_core::memory::Summary> = host.db.get(&keys::summary(&id)).await?;
    let trigger = crate::why::trigger_of(&host.db, &id).await?.or(summary.map(|summary| summary.trigger));
    let trigger = trigger.ok_or(Failure::not_found("record"))?;
    if !viewer.is_host() {
        let received =
            triggers::visible(&host, &viewer, &trigger).await?.ok_or(Failure::not_found("record"))?;
        if viewer.standing != Standing::Owner && received.requester() != viewer.name {
            return Err(Failure::forbidden("Only its author or an owner may delete an event."));
        }
    }
    outcome(erasure::erase(&host, Subject::Event(trigger)).await?)
}

async fn forget_person(State(host): Shared, Path(who): Path) -> super::table::Recorded<Outcome> {
    let Json(done) = outcome(erasure::erase(&host, Subject::Person(who)).await?)?;
    // The record must not keep the name that was to be deleted.
    super::table::recorded(Some(done.outcome.clone()), done)
}
