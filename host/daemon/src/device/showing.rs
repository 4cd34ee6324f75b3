//! What a host may show to people: a task's changes, and the audit log.

use super::{Device, blocking, reserve};
use crate::{
    audit,
    policy::{Asker, Effect, Target},
};
use anyhow::{Context, Result, ensure};
use reeve_protocol::{AuditQuery, Checkpoint, Diff, Event, Right, Subject};

impl Device {
    /// A patch quotes the lines around each change, so it takes the right to read every changed file.
    /// None once the task has been closed.
    pub(super) async fn diff(&self, id: &str) -> Result<Option<Diff>> {
        let _turn = self.turn(id).await;
        let checkout = self.workspaces.find(id)?;
        let room = reserve::release_if_low(&self.folder);
        let (policy, asker) = {
            let mut state = self.state();
            ensure!(!state.memory.flags.stopped, "the device's owner has stopped it");
            let task = state.memory.task(id)?.context("the device does not know this task")?;
            if !task.is_open() && checkout.is_none() {
                return Ok(None);
            }
            ensure!(task.may_show_changes(), "the task is not open");
            if !task.changed {
                return Ok(Some(Diff::default()));
            }
            let subject = Subject { action: Some(Right::Read), ..task.subject() };
            let (mandate, taint, workspace) =
                (task.mandate.clone(), task.taint.clone(), task.workspace.clone());
            state.record(&subject, Event::Examined)?;
            (state.policy.clone(), Asker { mandate, taint, workspace })
        };
        self.syncer.sync().await?;
        let checkout = checkout.context("the task's clone is gone")?;
        if let Some(room) = room {
            // Git would copy each changed file, into the space that is left for saving them.
            ensure!(checkout.written_bytes().await? <= room, "its disk is nearly full");
        }
        let (paths, diff) = checkout.changes(|line| self.read_changes(&checkout, line)).await?;
        let is_readable = |path: &String| policy.judge(&asker, Target::Read(path)).effect == Effect::Allow;
        ensure!(
            paths.iter().all(is_readable),
            "the policy does not let this task read all that it has changed"
        );
        Ok(Some(diff))
    }

    pub(super) async fn audit(&self, query: AuditQuery) -> Result<Vec<String>> {
        let (_one_at_a_time, log) = (self.reading.lock().await, self.folder.log());
        blocking(move || audit::search(&log, &query)).await
    }

    pub(super) async fn verify(&self, checkpoint: Option<Checkpoint>) -> Result<(u64, u64), String> {
        let (_one_at_a_time, log) = (self.reading.lock().await, self.folder.log());
        let own = self.syncer.checkpoint().await;
        let verified = blocking(move || audit::verify(&log, checkpoint.as_slice(), Some(own))).await;
        verified.map(|verified| (verified.records, verified.covered)).map_err(|error| format!("{error:#}"))
    }
}
