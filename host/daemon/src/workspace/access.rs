//! What making or publishing a clone needs of the device, which holds the policy and the broker.

use crate::broker::Relay;
use anyhow::Result;
use reeve_protocol::{HttpRequest, Role, Taint};
use std::fs::File;
use url::Url;

/// It stands for one task.
#[async_trait::async_trait]
pub trait Access: Send + Sync {
    /// The way for git to a repository, and what the task takes on by reading it.
    fn relay(&self, repository: &Url) -> Result<(Relay, Taint)>;

    /// Makes one request of Git LFS, writes up to `most` bytes of the reply, and gives its status.
    async fn transfer(&self, request: HttpRequest, reply: &mut File, most: u64) -> Result<u16>;

    /// Whether the task could publish to a branch other than its own.
    fn may_publish(&self, branch: &str) -> bool;

    /// The least trusted author that a task has read, if it ran on this device.
    fn least_trusted_by(&self, task: &str) -> Option<Role>;
}
