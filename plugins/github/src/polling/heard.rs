//! Repositories that send webhooks and are not in the settings. They are polled too, to fill gaps.

use super::repository::Polled;
use crate::{api::Api, payload::Repository, settings::MOST_REPOSITORIES};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// The time of the last webhook is stored no more often than this.
const PRECISION: SignedDuration = SignedDuration::from_hours(24);
/// A repository that goes on changing this long after its last webhook has had the webhook removed.
const SILENCE: SignedDuration = SignedDuration::from_hours(30 * 24);

/// By id, each with the time of its last webhook.
#[derive(Default, Serialize, Deserialize)]
pub struct Heard(BTreeMap<u64, (Polled, Timestamp)>);

impl Heard {
    pub fn count(&self) -> usize {
        self.0.len()
    }

    pub fn nth(&mut self, index: usize) -> Option<&mut Polled> {
        self.0.values_mut().nth(index).map(|(polled, _)| polled)
    }

    /// Whether this changed anything.
    pub fn note(&mut self, api: &Api, repository: Repository, at: Timestamp) -> bool {
        if let Some((_, last)) = self.0.get_mut(&repository.id) {
            let is_stale = at.duration_since(*last) >= PRECISION;
            if is_stale {
                *last = at;
            }
            return is_stale;
        }
        if self.0.len() >= MOST_REPOSITORIES
            && let Some(id) = self.0.iter().min_by_key(|(_, (_, last))| last).map(|(id, _)| *id)
            && let Some((quietest, _)) = self.0.remove(&id)
        {
            let name = quietest.repository.full_name;
            api.skip(format!(
                "{name} is no longer caught up on: the limit is {MOST_REPOSITORIES} repositories"
            ));
        }
        self.0.insert(repository.id, (Polled::new(repository, at), at));
        true
    }

    /// For one that the settings have come to list, so that it keeps its place.
    pub fn take(&mut self, name: &str) -> Option<Polled> {
        let is_it = |polled: &Polled| polled.repository.full_name.eq_ignore_ascii_case(name);
        let id = *self.0.iter().find(|(_, (polled, _))| is_it(polled))?.0;
        self.0.remove(&id).map(|(polled, _)| polled)
    }

    pub fn forget_silent(&mut self) {
        self.0.retain(|_, (polled, last)| polled.since.duration_since(*last) < SILENCE);
    }
}
