//! A person releases a task's repository once, for all that the task has read until then.

use super::{Asker, Task};
use crate::lane::Lane;
use reeve_protocol::{Audience, Role, Taint};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Privacy {
    /// Who can read the task's workspace. None counts as everybody.
    pub visibility: Option<Audience>,
    /// How often the task has read something that they may not see.
    pub reads: u64,
    /// What `reads` was when a person last released the repository.
    released_at: Option<u64>,
    /// Who reads the task's own thread, if that has turned out to be shared since the task was asked for.
    #[serde(default)]
    pub thread: Option<Audience>,
}

impl Privacy {
    pub(super) fn count(&mut self, read: &Taint) {
        self.reads += u64::from(!read.may_reach(self.readers()));
    }

    pub(super) fn release(&mut self, reads: u64) {
        self.released_at = self.released_at.max(Some(reads));
    }

    fn readers(&self) -> &Audience {
        self.visibility.as_ref().unwrap_or(&Audience::Public)
    }

    /// Who reads the task's repository, which its channel says is for `reported`.
    pub fn repository_audience<'a>(&'a self, reported: &'a Audience) -> &'a Audience {
        if *reported == Audience::Team && self.readers().is_shared() { self.readers() } else { reported }
    }

    /// Whether a release can last there. `reads` does not count what only a wider audience may not see.
    pub fn can_release(&self, audience: &Audience) -> bool {
        audience.may_see(self.readers())
    }
}

impl Task {
    /// Who reads its own thread.
    pub fn audience(&self) -> &Audience {
        self.privacy.thread.as_ref().unwrap_or(&self.mandate.audience)
    }

    /// Outsiders read its workspace's repository. The device learns that from the taint.
    pub fn share_repository(&mut self, audience: Audience) {
        self.taint.absorb(&Taint::of(Role::Owner, &audience));
        (self.privacy.visibility, self.privacy.released_at) = (Some(audience), None);
    }

    /// Takes in something new.
    pub(super) fn read(&mut self, taint: &Taint) {
        self.privacy.count(taint);
        self.taint.absorb(taint);
    }

    /// Whether its words may go to its workspace's repository, which `audience` reads, with nobody asked.
    pub fn may_write_in_repository(&self, audience: &Audience) -> bool {
        let audience = self.privacy.repository_audience(audience);
        Lane::of(audience, self.requested_by).may_be_told(&self.taint)
            || self.privacy.released_at == Some(self.privacy.reads) && self.privacy.can_release(audience)
    }

    /// Its pull request, unless that is where it was asked.
    pub fn follows_elsewhere(&self, thread: &str) -> bool {
        self.owns_pull_request(thread) && thread != self.thread
    }

    pub(super) fn may_answer(&self, asker: &Asker) -> bool {
        let audience = asker.audience.as_ref().unwrap_or(self.audience());
        match self.follows_elsewhere(&asker.thread) {
            true => self.may_write_in_repository(audience),
            false => Lane::of(audience, self.requested_by).may_be_told(&self.taint),
        }
    }
}
