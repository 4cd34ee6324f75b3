//! People, their sign-ins and tokens, and the record of administrative changes.

use super::{
    Access, Answer, Body, Failure, Path, Query, Shared, Table,
    paging::Paging,
    table::{Recorded, recorded},
    views::{Outcome, Page, outcome},
};
use crate::{
    access::{
        Viewer, journal,
        passes::{self, Kind, Pass},
        roster,
    },
    config::Standing,
    host::{Host, now},
    keys,
    timing::{Moment, timestamp},
};
use axum::{
    Json,
    extract::State,
    http::{HeaderMap, header::AUTHORIZATION},
};
use jiff::Timestamp;
use reeve_core::memory::DAY;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const LONGEST_TOKEN_DAYS: u64 = 3650;

pub fn routes(table: &mut Table) {
    table.add("GET /people", Access::SignedIn, "List people", people);
    table.add_recorded("DELETE /people/{name}", Access::Owners, "Remove a person", remove);
    table.add_recorded("POST /people/{name}/restore", Access::Owners, "Restore a person", restore);
    table.add(
        "GET /passes",
        Access::SignedIn,
        "List sign-ins, links and tokens: one's own, or all for owners and auditors",
        list,
    );
    table.add_recorded("DELETE /passes/{id}", Access::SignedIn, "Revoke a sign-in or a token", revoke);
    table.add_recorded("POST /tokens", Access::SignedIn, "Make an API token", make_token);
    table.add_recorded("POST /links", Access::Host, "Make a sign-in link", make_link);
    table.add("GET /admin-log", Access::Auditors, "List administrative changes", changes);
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct PersonView {
    pub name: String,
    /// None if they were removed.
    pub role: Option<Standing>,
    /// If not, the identity provider's groups admitted them.
    pub configured: bool,
    pub accounts: Vec<String>,
}

async fn people(State(host): Shared) -> Answer<Page<PersonView>> {
    let people = &host.config.people;
    let views = people.names().into_iter().map(|name| PersonView {
        role: people.standing(&name),
        configured: people.configured().any(|configured| configured == name),
        accounts: people.accounts_of(&name).map(|(channel, id)| format!("{channel}:{id}")).collect(),
        name,
    });
    Ok(Json(views.collect()))
}

fn known(host: &Host, name: String) -> Result<String, Failure> {
    host.config.people.names().contains(&name).then_some(name).ok_or(Failure::not_found("person"))
}

async fn remove(State(host): Shared, viewer: Viewer, Path(name): Path) -> Answer<Outcome> {
    outcome(roster::remove(&host, &known(&host, name)?, &viewer.actor()).await?)
}

async fn restore(State(host): Shared, Path(name): Path) -> Answer<Outcome> {
    outcome(roster::restore(&host, &known(&host, name)?).await?)
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct PassView {
    pub id: String,
    pub kind: Kind,
    pub person: String,
    pub label: String,
    #[schemars(with = "Moment")]
    pub created: Timestamp,
    #[schemars(with = "Moment")]
    pub expires: Timestamp,
}

impl From<Pass> for PassView {
    fn from(Pass { id, kind, person, label, created, expires, .. }: Pass) -> Self {
        Self { id, kind, person, label, created: timestamp(created), expires: timestamp(expires) }
    }
}

async fn list(State(host): Shared, viewer: Viewer) -> Answer<Page<PassView>> {
    let mut all = passes::all(&host).await?;
    all.retain(|pass| pass.expires > now() && (viewer.oversees() || pass.person == viewer.name));
    all.sort_by_key(|pass| pass.created);
    Ok(Json(all.into_iter().map(Into::into).collect()))
}

async fn revoke(State(host): Shared, viewer: Viewer, Path(id): Path) -> Answer<Outcome> {
    let pass = host.db.get::<Pass>(&keys::pass(&id)).await?;
    pass.filter(|pass| pass.person == viewer.name || viewer.standing == Standing::Owner)
        .ok_or(Failure::not_found("sign-in or token"))?;
    transact!(host, |txn| txn.delete(&keys::pass(&id)));
    outcome(Ok(format!("Revoked {id}.")))
}

/// A pass for somebody else would open their private conversations, so not even an owner gets one.
fn bearer(host: &Host, viewer: &Viewer, person: Option<String>) -> Result<String, Failure> {
    let person = person.unwrap_or(viewer.name.clone());
    if person != viewer.name && !viewer.is_host() {
        return Err(Failure::forbidden("`person`: only the host's own token may name somebody else."));
    }
    host.config
        .people
        .standing(&person)
        .map(|_| person)
        .ok_or(Failure::bad_request("`person` is not among the people."))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct TokenWanted {
    /// What it is for.
    #[schemars(length(min = 1, max = 100))]
    label: String,
    /// 90 by default.
    #[schemars(range(min = 1, max = 3650))]
    days: Option<u64>,
    /// The caller by default.
    person: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct NewToken {
    pub id: String,
    /// It is shown only this once.
    pub token: String,
    #[schemars(with = "Moment")]
    pub expires: Timestamp,
}

async fn make_token(
    State(host): Shared,
    viewer: Viewer,
    headers: HeaderMap,
    Body(wanted): Body<TokenWanted>,
) -> Recorded<NewToken> {
    // Else revoking a leaked token would leave those that it had made.
    if !viewer.is_host() && headers.contains_key(AUTHORIZATION) {
        return Err(Failure::forbidden("A token cannot make another. Sign in to the panel."));
    }
    let (label, days) = (wanted.label.trim(), wanted.days.unwrap_or(90));
    if !(1..=100).contains(&label.chars().count()) {
        return Err(Failure::bad_request("`label` has 1 to 100 characters."));
    } else if !(1..=LONGEST_TOKEN_DAYS).contains(&days) {
        return Err(Failure::bad_request(format!("`days` is from 1 to {LONGEST_TOKEN_DAYS}.")));
    }
    let person = bearer(&host, &viewer, wanted.person)?;
    let (pass, token) =
        passes::issue_token(&host, &viewer, &person, label, days * DAY).await?.map_err(Failure::refused)?;
    let subject = format!("{} for {person}: {label}", pass.id);
    recorded(Some(subject), NewToken { id: pass.id, token, expires: timestamp(pass.expires) })
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct LinkWanted {
    /// The caller by default.
    person: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct NewLink {
    /// It works once.
    pub url: String,
    #[schemars(with = "Moment")]
    pub expires: Timestamp,
}

async fn make_link(State(host): Shared, viewer: Viewer, Body(wanted): Body<LinkWanted>) -> Recorded<NewLink> {
    let person = bearer(&host, &viewer, wanted.person)?;
    let (url, expires) = passes::link(&host, &person).await?;
    recorded(Some(person), NewLink { url, expires: timestamp(expires) })
}

#[derive(Serialize, JsonSchema)]
struct AdminChange {
    #[schemars(with = "Moment")]
    at: Timestamp,
    by: String,
    action: String,
    subject: String,
}

async fn changes(State(host): Shared, Query(paging): Query<Paging>) -> Answer<Page<AdminChange>> {
    let show = |journal::Entry { at, by, action, subject }| async move {
        Ok(Some(AdminChange { at: timestamp(at), by, action, subject }))
    };
    paging.of(&host, keys::ADMIN_LOG, show).await
}
