//! An owner's review of a restored backup.

use super::{
    Access, Answer, Shared, Table,
    people::PassView,
    views::{Outcome, outcome},
};
use crate::{
    access::{passes, restored},
    host::now,
    timing::{Moment, timestamp},
};
use axum::{Json, extract::State};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub fn routes(table: &mut Table) {
    table.add("GET /restore", Access::Owners, "List what waits for a review after a restore", review);
    table.add_recorded("POST /restore/confirm", Access::Owners, "Confirm a restored backup", confirm);
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "RestoreReview")]
pub struct Review {
    pub pending: bool,
    /// The backup's latest event or administrative change.
    #[schemars(with = "Option<Moment>")]
    pub last_activity: Option<Timestamp>,
    pub people: Vec<String>,
    pub tokens: Vec<PassView>,
    /// By name.
    pub devices: Vec<String>,
}

async fn review(State(host): Shared) -> Answer<Review> {
    let Some(restored) = restored::pending(&host).await? else { return Ok(Json(Review::default())) };
    let (all, mut tokens) = (&host.config.people, passes::all(&host).await?);
    tokens.retain(|token| restored.tokens.contains(&token.id) && token.expires > now());
    let mut people = all.names();
    people.retain(|name| all.standing(name).is_some() && *name != all.operator().name);
    let devices = host.devices.all().into_iter().map(|known| known.record);
    Ok(Json(Review {
        pending: true,
        last_activity: restored.last_activity.map(timestamp),
        people,
        tokens: tokens.into_iter().map(Into::into).collect(),
        devices: devices.filter(|record| restored.holds(record)).map(|record| record.name).collect(),
    }))
}

async fn confirm(State(host): Shared) -> Answer<Outcome> {
    outcome(match restored::confirm(&host).await? {
        true => Ok("Confirmed. The remaining people, tokens and devices work again.".into()),
        false => Err("Nothing waits for a review.".into()),
    })
}
