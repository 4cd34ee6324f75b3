//! One model call for a worker, on as much of its transcript as fits.

use super::{Ending, Running};
use crate::{keys, models::wait_for, records};
use anyhow::Result;
use reeve_core::{
    compaction::{Window, size},
    task::Mail,
    transcript::{Message, ToolSpec},
};
use reeve_models::{Completion, Error, Request};

impl Running {
    pub(super) async fn think(
        &self,
        instructions: &str,
        own_tools: Vec<ToolSpec>,
        length: u64,
    ) -> Result<Ending> {
        let (host, task) = (&self.host, &self.task.id);
        let model = &host.models.worker;
        let tools = [host.plugins.specs(&self.task.tools), own_tools].concat();
        let mut window: Window = host.db.get(&keys::window(task)).await?.unwrap_or_default();
        let request = records::transcript(&host.db, task, 0..length.min(1)).await?;
        let mut shown = records::transcript(&host.db, task, window.from..length.max(window.from)).await?;
        let bytes = |messages: &[Message]| messages.iter().map(size).sum::<usize>();

        // Folding much at once keeps the prefix stable for many turns.
        if bytes(&shown) > model.context_bytes && window.fold(&mut shown, model.context_bytes / 3) {
            transact!(host, |txn| txn.put(&keys::window(task), &window));
        }
        loop {
            let messages: Vec<Message> =
                request.iter().cloned().chain(window.digest()).chain(shown.clone()).collect();
            let error = match model
                .complete(host, Request { instructions, messages: &messages, tools: &tools })
                .await
            {
                Ok(Completion { turn, usage }) => {
                    return Ok(Ending::Mail(Mail::Turn { job: self.id, turn, usage }));
                }
                Err(error) => error,
            };
            let half = bytes(&shown) / 2;
            if let Some(least) = wait_for(&error) {
                return Ok(Ending::Later(least));
            } else if matches!(error, Error::Overflow(_)) && window.fold(&mut shown, half) {
                transact!(host, |txn| txn.put(&keys::window(task), &window));
            } else {
                return Ok(self.broken(format!("It could not go on: {error}.")));
            }
        }
    }
}
