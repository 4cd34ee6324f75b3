//! Plugins whose publisher is no longer pinned. Their tables stop, and so does what they have under way.

use super::{Plugin, Plugins};
use crate::{host::Host, jobs::Running};
use anyhow::{Result, bail};
use reeve_protocol::Call;
use std::time::Duration;

const LOOK_EVERY: Duration = Duration::from_millis(200);

impl Plugins {
    /// For a version that an earlier snapshot gave out.
    pub fn check_trust(&self, plugin: &Plugin) -> Result<()> {
        plugin.check_trust(&self.config.trust)
    }

    /// An install or a rollback must not stop a table.
    pub(super) fn require_trusted(&self, name: &str) -> Result<()> {
        match self.catalog.untrusted(name) {
            Some((_, why)) => bail!("{why}"),
            None => Ok(()),
        }
    }

    /// Lists the stopped tables in the host's status, in place of those of `before`.
    pub(super) fn show_stopped(&self, host: &Host, before: Option<&Self>) {
        let earlier = before.into_iter().flat_map(|before| before.stopped.keys());
        earlier
            .filter(|title| !self.stopped.contains_key(*title))
            .for_each(|title| host.problems.clear(title));
        self.stopped.iter().for_each(|(title, why)| host.problems.set(title, why));
    }
}

impl Running {
    /// Ends a tool's call, and the command that it waits for, once its plugin is no longer trusted.
    pub async fn while_trusted<T>(&self, plugin: &Plugin, call: impl Future<Output = T>) -> Option<T> {
        let host = &self.host;
        if plugin.package.is_none() {
            return Some(call.await);
        }
        let distrusted = async {
            while host.plugins().check_trust(plugin).is_ok() {
                tokio::time::sleep(LOOK_EVERY).await;
            }
        };
        tokio::select! {
            biased;
            () = distrusted => {}
            result = call => return Some(result),
        }
        if let Some((device, request)) = self.task.device.as_ref().zip(host.devices.request_of(&self.queue)) {
            let _ = host.devices.ask(device, &Call::Cancel { task: self.task.id.clone(), request }).await;
        }
        None
    }
}
