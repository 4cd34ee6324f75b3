//! Which code a task works on, and what it takes over when it is reopened or retried.

use super::{Evidence, PullRequest, Task};
use reeve_protocol::{Audience, Target};
use serde::{Deserialize, Serialize};
use serde_json::Value;

const FETCHED_SINCE: &str = " A later fetch succeeded.";

/// A task's clone, as of its latest opening.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Checkout {
    pub target: Target,
    /// The published branch that it went on from.
    pub resumed: Option<String>,
    /// The pull request that `target` names.
    pub subject: Option<Subject>,
    /// Publishing adds commits to that pull request's own branch.
    pub updates_subject: bool,
    /// The task's own pull request was found to be merged or closed.
    pub own_is_closed: bool,
    /// Says how old the code is, after a fetch failed. The host adds it to all that the task tells people.
    pub stale: Option<String>,
}

/// The pull request that a task was asked about.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Subject {
    pub channel: String,
    pub repository: String,
    pub audience: Audience,
    pub thread: String,
    pub reply_to: Value,
    pub url: String,
    /// The commit whose lines a review comments on.
    pub commit: String,
}

impl Checkout {
    pub(super) fn note_fetch(&mut self, failure: Option<String>) {
        match (failure, &mut self.stale) {
            (Some(failure), stale) => *stale = Some(failure),
            // A fetch changes no file, so the work may still rest on the old code.
            (None, Some(stale)) if !stale.ends_with(FETCHED_SINCE) => *stale += FETCHED_SINCE,
            (None, _) => {}
        }
    }
}

impl Task {
    /// Its own published branch. Commits on somebody else's pull request come back with that target.
    pub fn branch_to_resume(&self) -> Option<String> {
        self.evidence.branch.clone().filter(|_| !self.checkout.updates_subject)
    }

    pub fn adopt(&mut self, checkout: Checkout) {
        if checkout.own_is_closed {
            self.forget_pull_request();
        }
        self.evidence.branch.clone_from(&checkout.resumed);
        self.checkout = checkout;
    }

    pub(super) fn forget_pull_request(&mut self) -> Option<PullRequest> {
        self.evidence = Evidence::default();
        self.brief.grounds.iter_mut().for_each(|grounds| grounds.silent = false);
        self.pull_request.take()
    }

    /// For a retry: the earlier task's published work, its pull request, and what people wrote to it.
    pub fn take_over_from(&mut self, earlier: &Task) {
        self.corrections = earlier.corrections.iter().chain(earlier.heard.iter().rev()).cloned().collect();
        self.corrections.drain(..self.corrections.len().saturating_sub(super::hearing::MOST_UNREAD));
        if earlier.evidence.branch.is_some() {
            // Its commits may hold anything that it had read.
            self.taint.absorb(&earlier.taint);
            self.evidence.branch = earlier.branch_to_resume();
            self.evidence.base.clone_from(&earlier.evidence.base);
        }
        self.pull_request = earlier
            .pull_request
            .clone()
            .filter(|_| !earlier.checkout.own_is_closed)
            .map(|pull| PullRequest { rounds: 0, ..pull });
    }
}
