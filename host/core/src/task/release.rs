//! A person releases a task's repository once, for all that the task has read until then.

use super::{Asker, Task};
use crate::lane::Lane;
use reeve_protocol::{Audience, Taint};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Privacy {
    /// Who can read the task's workspace. None counts as everybody.
    pub visibility: Option<Audience>,
    /// How often the task has read something that they may not see.
    pub reads: u64,
    /// What `reads` was when a person last released the repository.
    released_at: Option<u64>,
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

    /// Whether a release can last there. `reads` does not count what only a wider audience may not see.
    pub fn can_release(&self, audience: &Audience) -> bool {
        audience.may_see(self.readers())
    }
}

impl Task {
    /// Takes in something new.
    pub(super) fn read(&mut self, taint: &Taint) {
        self.privacy.count(taint);
        self.taint.absorb(taint);
    }

    /// Whether its words may go to its workspace's repository, which `audience` reads, with nobody asked.
    pub fn may_write_in_repository(&self, audience: &Audience) -> bool {
        Lane::of(audience, self.requested_by).may_be_told(&self.taint)
            || self.privacy.released_at == Some(self.privacy.reads) && self.privacy.can_release(audience)
    }

    /// Its pull request, unless that is where it was asked.
    pub fn follows_elsewhere(&self, thread: &str) -> bool {
        self.owns_pull_request(thread) && thread != self.thread
    }

    pub(super) fn may_answer(&self, asker: &Asker) -> bool {
        let audience = asker.audience.as_ref().unwrap_or(&self.mandate.audience);
        match self.follows_elsewhere(&asker.thread) {
            true => self.may_write_in_repository(audience),
            false => Lane::of(audience, self.requested_by).may_be_told(&self.taint),
        }
    }
}
