//! One repository's turn: which of its issues and pull requests have changed, and then its CI.

use super::{Turn, advanced, backlog::Backlog, ci::Watched, issues, issues::Changed};
use crate::address::{encode, repository_path};
use crate::api::{Api, List, parse};
use crate::payload::{Issue, Repository};
use crate::refusals::{date, unreadable};
use jiff::Timestamp;
use reeve_sdk::channel::Failure;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub struct Polled {
    pub repository: Repository,
    repository_etag: Option<String>,
    /// All that changed earlier has been read, or is in the backlog.
    pub since: Timestamp,
    /// Of the listing since then, while that is empty.
    etag: Option<String>,
    backlog: Backlog<Changed>,
    watched: Watched,
}

impl Polled {
    pub fn begin(api: &Api, name: &str) -> Result<Self, Failure> {
        let response = api.reader().get_if_changed(&repository_path(name)?, None)?;
        let since = date(&response).ok_or_else(|| unreadable("it has no date"))?;
        let repository_etag = response.header("etag").map(Into::into);
        Ok(Self { repository_etag, ..Self::new(parse(&response)?, since) })
    }

    pub fn new(repository: Repository, since: Timestamp) -> Self {
        let (backlog, watched) = (Backlog::default(), Watched::new(since));
        Self { repository, repository_etag: None, since, etag: None, backlog, watched }
    }

    pub(super) fn take_turn(&mut self, api: &Api) -> Result<Turn, Failure> {
        let path = self.refresh(api)?;
        api.note_source(&self.repository);
        if self.backlog.is_empty() {
            self.list_changes(api, &path)?;
        }
        let Self { repository, backlog, watched, .. } = self;
        let mut events = backlog.work(api, |changed| issues::read(api, repository, changed, watched));
        let is_finished = backlog.is_empty();
        if is_finished {
            events.extend(watched.read(api, repository, &path));
        }
        Ok(Turn { events, is_finished })
    }

    /// It may have been renamed, or made public. Returns its path in the API.
    fn refresh(&mut self, api: &Api) -> Result<String, Failure> {
        let path = repository_path(&self.repository.full_name)?;
        // An answer of 304 would leave it incomplete.
        let etag = self.repository_etag.as_deref().filter(|_| self.repository.is_complete());
        let response = api.reader().get_if_changed(&path, etag)?;
        if response.status != 304 {
            self.repository = parse(&response)?;
            self.repository_etag = response.header("etag").map(Into::into);
        }
        repository_path(&self.repository.full_name)
    }

    /// In the order of creation, in which a change during paging can repeat an item and hide none.
    fn list_changes(&mut self, api: &Api, path: &str) -> Result<(), Failure> {
        let since = self.since;
        let path = &format!("{path}/issues?state=all&direction=asc&since={}", encode(&since.to_string()));
        let listing =
            api.reader().list(List { path, within: None, etag: self.etag.as_deref() }, |_| false)?;
        // While nothing changes the request stays the same, and its answer of 304 costs none of the limit.
        (self.since, self.etag) = match listing.count {
            0 => (since, listing.etag),
            _ => (advanced(since, listing.date), None),
        };
        let changed =
            |Issue { number, pull_request, .. }| Changed { number, is_pull: pull_request.is_some(), since };
        self.backlog.refill(listing.items.into_iter().map(changed));
        Ok(())
    }
}
