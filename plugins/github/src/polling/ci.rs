//! Results of CI, which change no issue. They are asked for on the default branch and Reeve's own pull requests.

use super::advanced;
use crate::api::{Api, List};
use crate::payload::{Check, Issue, Repository, Status, Tip, or_empty};
use crate::{address::encode, checks::Ci, refusals::reason};
use jiff::Timestamp;
use reeve_sdk::Event;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use std::collections::BTreeMap;

const MOST_PULLS: usize = 30;

#[derive(Serialize, Deserialize)]
pub struct Watched {
    branch: Places,
    /// By number, with the commit at the head.
    pulls: BTreeMap<u64, (String, Places)>,
}

#[derive(Serialize, Deserialize)]
struct Places {
    runs: Place,
    checks: Place,
    statuses: Place,
}

/// How far one listing has been read.
#[derive(Serialize, Deserialize)]
struct Place {
    since: Timestamp,
    etag: Option<String>,
}

impl Watched {
    pub fn new(since: Timestamp) -> Self {
        Self { branch: Places::new(since), pulls: BTreeMap::new() }
    }

    pub fn follow(&mut self, pull: &Issue, since: Timestamp) {
        match pull.head_sha().filter(|_| pull.is_open()) {
            Some(sha) if self.pulls.get(&pull.number).is_some_and(|(known, _)| known == sha) => {}
            Some(sha) => drop(self.pulls.insert(pull.number, (sha.into(), Places::new(since)))),
            None => drop(self.pulls.remove(&pull.number)),
        }
        if self.pulls.len() > MOST_PULLS {
            self.pulls.pop_first();
        }
    }

    /// `path` is the repository's in the API.
    pub fn read(&mut self, api: &Api, repository: &Repository, path: &str) -> Vec<Event> {
        let (ci, mut events) = (Ci { api: Some(api), repository, is_of_own_branch: true }, Vec::new());
        for (sha, places) in self.pulls.values_mut() {
            events.extend(places.read(api, &ci, path, "head_sha", sha, || Some(sha.clone())));
        }
        let branch = or_empty(&repository.default_branch);
        let head = || Some(api.get::<Tip>(&format!("{path}/branches/{}", encode(branch))).ok()?.commit.sha);
        events.extend(self.branch.read(api, &ci, path, "branch", branch, head));
        events
    }
}

impl Places {
    fn new(since: Timestamp) -> Self {
        let place = || Place { since, etag: None };
        Self { runs: place(), checks: place(), statuses: place() }
    }

    /// `reference` is a commit or a branch, and `filter` says which. A status does not name its commit.
    fn read(
        &mut self,
        api: &Api,
        ci: &Ci,
        path: &str,
        filter: &str,
        reference: &str,
        sha: impl FnOnce() -> Option<String>,
    ) -> Vec<Event> {
        let (commit, mut events) = (format!("{path}/commits/{}", encode(reference)), Vec::new());
        if !api.account.is_on_gitea {
            let runs = format!("{path}/actions/runs?status=completed&{filter}={}", encode(reference));
            let runs = self.runs.news(api, &runs, Some("workflow_runs"), Check::ended_at);
            events.extend(runs.iter().flat_map(|run| ci.of_check("workflow_run", run)));
            let checks = format!("{commit}/check-runs?status=completed");
            let checks = self.checks.news(api, &checks, Some("check_runs"), Check::ended_at);
            // Those of Actions are the jobs of the runs above.
            let checks = checks.iter().filter(|check| !check.is_of_actions());
            events.extend(checks.flat_map(|check| ci.of_check("check_run", check)));
        }
        let statuses = self
            .statuses
            .news(api, &format!("{commit}/statuses"), None, |status: &Status| Some(status.created_at));
        if !statuses.is_empty()
            && let Some(sha) = sha()
        {
            events.extend(statuses.iter().flat_map(|status| ci.of_status(&sha, status)));
        }
        events
    }
}

impl Place {
    /// Oldest first. A token may lack the right to one listing, which must not stop the others.
    fn news<T: DeserializeOwned>(
        &mut self,
        api: &Api,
        path: &str,
        within: Option<&str>,
        time: impl Fn(&T) -> Option<Timestamp>,
    ) -> Vec<T> {
        let since = Some(self.since);
        let is_old = |page: &[T]| page.iter().all(|item| time(item) < since);
        match api.reader().list(List { path, within, etag: self.etag.as_deref() }, is_old) {
            Ok(mut listing) => {
                if listing.count > 0 {
                    self.since = advanced(self.since, listing.date);
                }
                self.etag = listing.etag;
                listing.items.retain(|item| time(item) >= since);
                listing.items.sort_by_key(&time);
                listing.items
            }
            Err(failure) => {
                api.skip(reason(&failure).into());
                Vec::new()
            }
        }
    }
}
