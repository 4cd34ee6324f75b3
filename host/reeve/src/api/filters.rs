//! The routes that show and change the filters' settings.

use super::{
    Access, Answer, Body, Failure, Path, Query, Shared, Table, paging::Paging, tasks::obey, views::Page,
};
use crate::{
    access::Viewer,
    host::Host,
    timing::{Moment, timestamp},
    watchdog::filters::{self, Change},
};
use axum::{Json, extract::State};
use jiff::Timestamp;
use reeve_core::control::Verb;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub fn routes(table: &mut Table) {
    table.add(
        "GET /filters",
        Access::SignedIn,
        "List the filters in order, with the settings in force",
        list_filters,
    );
    table.add(
        "POST /filters/{name}/preview",
        Access::Members,
        "Replay recent events under other settings, and store nothing",
        preview,
    );
    table.add(
        "POST /filters/{name}/changes",
        Access::Members,
        "Change a filter's settings, or leave the change for an owner",
        propose,
    );
    table.add("GET /changes", Access::SignedIn, "List the versions of the filters' settings", list_changes);
    for (route, verb, summary) in [
        ("POST /changes/{id}/apply", Verb::Apply, "Put a change in force"),
        ("POST /changes/{id}/rollback", Verb::Rollback, "Go back to what was before a change"),
    ] {
        table.add(
            route,
            Access::Members,
            summary,
            move |State(host): Shared, viewer: Viewer, Path(id): Path| async move {
                obey(&host, &viewer, verb, id).await
            },
        );
    }
}

#[derive(Serialize, JsonSchema)]
struct FilterView {
    name: String,
    plugin: String,
    settings: Value,
    /// Differs whenever the settings do.
    revision: String,
    /// They are not those of the configuration file.
    changed: bool,
}

fn revision(settings: &Value) -> String {
    reeve_core::derive_id("rev", &[&settings.to_string()])
}

async fn list_filters(State(host): Shared) -> Answer<Page<FilterView>> {
    let (plugins, mut views) = (host.plugins(), Vec::new());
    for slot in &plugins.filters {
        let (name, plugin, settings) =
            (slot.name.clone(), slot.plugin.manifest.name.clone(), slot.settings(&host).await?);
        views.push(FilterView {
            name,
            plugin,
            changed: settings != slot.configured,
            revision: revision(&settings),
            settings,
        });
    }
    Ok(Json(views.into_iter().collect()))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct NewSettings {
    settings: serde_json::Map<String, Value>,
    /// That of the settings that were edited. If others are in force by now, the request is refused.
    revision: Option<String>,
}

impl NewSettings {
    async fn draft(self, host: &Host, filter: &str, viewer: &Viewer) -> Result<Change, Failure> {
        let change = filters::draft(host, filter, self.settings.into(), &viewer.actor()).await?;
        let change = change.map_err(Failure::refused)?;
        match self.revision.is_some_and(|edited| edited != revision(&change.from)) {
            true => {
                Err(Failure::refused("The filter has changed since you read it. Make your change again."))
            }
            false => Ok(change),
        }
    }
}

async fn preview(
    State(host): Shared,
    viewer: Viewer,
    Path(name): Path,
    Body(new): Body<NewSettings>,
) -> Answer<ChangeView> {
    Ok(Json(new.draft(&host, &name, &viewer).await?.into()))
}

async fn propose(
    State(host): Shared,
    viewer: Viewer,
    Path(name): Path,
    Body(new): Body<NewSettings>,
) -> Answer<ChangeView> {
    let actor = viewer.actor();
    let change = new.draft(&host, &name, &viewer).await?;
    let stored: Change = transact!(host, |txn| {
        filters::submit(&host, txn, &change, &actor, true).await?;
        txn.require(&filters::key(&change.id)).await?
    });
    Ok(Json(stored.into()))
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ChangeView {
    pub id: String,
    #[schemars(with = "Moment")]
    pub at: Timestamp,
    pub filter: String,
    pub from: Value,
    pub to: Value,
    pub widens: bool,
    pub preview: String,
    pub proposed_by: String,
    pub applied_by: Option<String>,
}

impl From<Change> for ChangeView {
    fn from(Change { id, at, filter, from, to, widens, preview, proposed_by, applied_by }: Change) -> Self {
        Self { id, at: timestamp(at), filter, from, to, widens, preview, proposed_by, applied_by }
    }
}

async fn list_changes(State(host): Shared, Query(paging): Query<Paging>) -> Answer<Page<ChangeView>> {
    let db = &host.db;
    let show = |id: String| async move { Ok(db.get::<Change>(&filters::key(&id)).await?.map(Into::into)) };
    paging.of(&host, filters::LOG, show).await
}
