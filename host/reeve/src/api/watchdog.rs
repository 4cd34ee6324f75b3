//! The routes of the Watchdog's reports.

use super::{Access, Answer, Query, Shared, Table, paging::Paging, views::Page};
use crate::{
    access::Viewer,
    budgets::digest,
    host::now,
    timing::{Moment, timestamp},
    watchdog::incidents::{self, Incident},
};
use axum::{Json, extract::State};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub fn routes(table: &mut Table) {
    table.add("GET /incidents", Access::SignedIn, "List what the Watchdog saw and did", list_incidents);
    table.add("GET /digest", Access::SignedIn, "Sum up the last seven days", show_digest);
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct IncidentView {
    pub id: String,
    #[schemars(with = "Moment")]
    pub at: Timestamp,
    pub subject: String,
    pub symptom: String,
    pub evidence: String,
    pub remedy: String,
}

async fn list_incidents(
    State(host): Shared,
    viewer: Viewer,
    Query(paging): Query<Paging>,
) -> Answer<Page<IncidentView>> {
    let viewer = &viewer;
    let show = |Incident { id, at, subject, symptom, evidence, remedy, taint }| async move {
        let evidence =
            if viewer.reads(&taint) { evidence } else { "It quotes a private conversation.".into() };
        Ok(Some(IncidentView { id, at: timestamp(at), subject, symptom, evidence, remedy }))
    };
    paging.of(&host, incidents::LOG, show).await
}

#[derive(Serialize, JsonSchema)]
struct Digest {
    text: String,
}

async fn show_digest(State(host): Shared) -> Answer<Digest> {
    let text = digest::write(&host, host.config.budgets.date(now()))
        .await?
        .unwrap_or("Nothing happened in the last seven days.".into());
    Ok(Json(Digest { text }))
}
