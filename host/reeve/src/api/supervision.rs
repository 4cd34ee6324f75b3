//! The routes of the Watchdog and of budgets.

use super::{
    Answer, Body, Query, Shared,
    orders::{obey, outcome},
    reading::Paging,
    views::{Outcome, Page},
};
use crate::{
    budgets::{self, digest},
    config::Limit,
    host::{Host, now},
    timing::timestamp,
    watchdog::{
        filters::{self, Change},
        incidents::{self, Incident},
    },
};
use axum::{
    Json, Router,
    extract::{Path, State},
    routing::{get, post},
};
use jiff::Timestamp;
use reeve_core::{
    budget::{Amount, Scope},
    control::Verb,
    transcript::Usage,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::sync::Arc;

pub fn routes() -> Router<Arc<Host>> {
    Router::new()
        .route("/incidents", get(list_incidents))
        .route("/changes", get(list_changes))
        .route(
            "/changes/{id}/apply",
            post(async |State(host): Shared, Path(id)| obey(&host, Verb::Apply, id).await),
        )
        .route(
            "/changes/{id}/rollback",
            post(async |State(host): Shared, Path(id)| obey(&host, Verb::Rollback, id).await),
        )
        .route("/budgets", get(list_budgets))
        .route("/budgets/{id}/raise", post(raise))
        .route("/digest", get(show_digest))
}

#[derive(Serialize, Deserialize)]
pub struct IncidentView {
    pub id: String,
    pub at: Timestamp,
    pub subject: String,
    pub symptom: String,
    pub evidence: String,
    pub remedy: String,
}

async fn list_incidents(State(host): Shared, Query(paging): Query<Paging>) -> Answer<Page<IncidentView>> {
    let Page { items, next } = paging.of(&host, incidents::LOG).await?;
    let show = |Incident { id, at, subject, symptom, evidence, remedy, .. }| IncidentView {
        id,
        at: timestamp(at),
        subject,
        symptom,
        evidence,
        remedy,
    };
    Ok(Json(Page { items: items.into_iter().map(show).collect(), next }))
}

#[derive(Serialize, Deserialize)]
pub struct ChangeView {
    pub id: String,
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
    paging.records::<Change, _>(&host, filters::LOG, filters::key).await
}

#[derive(Serialize, Deserialize)]
pub struct AmountView {
    pub tokens: u64,
    pub money: f64,
}

impl From<Amount> for AmountView {
    fn from(amount: Amount) -> Self {
        Self { tokens: amount.tokens, money: amount.money() }
    }
}

#[derive(Serialize, Deserialize)]
pub struct BudgetView {
    pub id: String,
    pub scope: Scope,
    pub spent: AmountView,
    pub reserved: AmountView,
    pub limit: AmountView,
    /// None for a person.
    pub usage: Option<Usage>,
}

async fn list_budgets(State(host): Shared) -> Answer<Page<BudgetView>> {
    let accounts = budgets::current(&host).await?.into_iter().map(|account| BudgetView {
        id: account.scope.id(),
        spent: account.spent.into(),
        reserved: account.reserved.into(),
        limit: host.config.budgets.limit(&account.scope).plus(account.raised).into(),
        usage: (!matches!(account.scope, Scope::Person { .. })).then_some(account.usage),
        scope: account.scope,
    });
    Ok(Json(accounts.collect()))
}

async fn raise(State(host): Shared, Path(id): Path<String>, Body(by): Body<Limit>) -> Answer<Outcome> {
    let actor = host.config.people.operator();
    outcome(transact!(host, |txn| budgets::raise(&host, txn, &id, &actor, by).await?))
}

async fn show_digest(State(host): Shared) -> Answer<Value> {
    let text =
        digest::write(&host, now()).await?.unwrap_or("Nothing happened in the last seven days.".into());
    Ok(Json(json!({ "text": text })))
}
