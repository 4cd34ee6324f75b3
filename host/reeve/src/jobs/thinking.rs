//! One model call for a worker, on as much of its transcript as fits.

use super::{Ending, Running};
use crate::{
    budgets::{self, Bill, payer},
    keys,
    models::{Answered, Unanswered},
    records,
    watchdog::{
        self,
        incidents::{self, Incident},
    },
};
use anyhow::Result;
use reeve_core::{
    budget::Scope,
    compaction::{Window, size},
    task::{Mail, Wait, trim_turn},
    transcript::{Message, ToolSpec},
};
use reeve_models::{Error, Request};
use std::time::Duration;

impl Running {
    pub(super) async fn think(
        &self,
        instructions: &str,
        own_tools: Vec<ToolSpec>,
        length: u64,
    ) -> Result<Ending> {
        let (host, task) = (&self.host, &self.task.id);
        watchdog::examine(host, &self.task, length).await?;

        let model = &host.models.worker;
        let tools = [host.plugins().specs(&self.task.tools), self.mcp_specs().await?, own_tools].concat();
        let mut window: Window = host.db.get(&keys::window(task)).await?.unwrap_or_default();
        let request = records::transcript(&host.db, task, 0..length.min(1)).await?;
        let mut shown = records::transcript(&host.db, task, window.from..length.max(window.from)).await?;
        let bytes = |messages: &[Message]| messages.iter().map(size).sum::<usize>();

        // Folding much at once keeps the prefix stable for many turns.
        if bytes(&shown) > model.context_bytes && window.fold(&mut shown, model.context_bytes / 3) {
            transact!(host, |txn| txn.put(&keys::window(task), &window));
        }
        let mandate = &self.task.mandate;
        let bill = Bill { task: Some(task.clone()), people: vec![payer(&mandate.requester, mandate.role)] };
        let mut held_by = None;
        loop {
            let messages: Vec<Message> =
                request.iter().cloned().chain(window.digest()).chain(shown.clone()).collect();
            let half = bytes(&shown) / 2;
            match model
                .complete(host, Request { instructions, messages: &messages, tools: &tools }, &bill)
                .await?
            {
                Ok(Answered { mut turn, usage, cost }) => {
                    trim_turn(&mut turn);
                    return Ok(Ending::Mail(Mail::Turn { job: self.id, turn, usage, micros: cost.micros }));
                }
                Err(Unanswered::Later(least)) => return Ok(Ending::Later(least)),
                Err(Unanswered::Budget(scope)) => self.wait_for_budget(scope, &mut held_by).await?,
                Err(Unanswered::Refused(Error::Overflow(_))) if window.fold(&mut shown, half) => {
                    transact!(host, |txn| txn.put(&keys::window(task), &window));
                }
                Err(Unanswered::Refused(error)) if model.is_down() => {
                    let (symptom, remedy) = ("refused by the fallback model", "it waits for its own");
                    let incident = Incident::new(task, symptom, &error.to_string(), remedy);
                    incidents::record(host, Incident { taint: self.task.taint.clone(), ..incident }).await?;
                    return Ok(Ending::Later(None));
                }
                Err(Unanswered::Refused(error)) => {
                    return Ok(self.broken(format!("It could not go on: {error}.")));
                }
            }
        }
    }

    async fn wait_for_budget(&self, scope: Scope, held_by: &mut Option<Scope>) -> Result<()> {
        if held_by.as_ref() != Some(&scope) {
            self.tell(&Mail::Blocked { job: self.id, on: Some(Wait::Budget { id: scope.id() }) }).await?;
        }
        if !self.task.is_hidden() {
            budgets::give_notice(&self.host, &scope, &self.received(self.task.asker()).await?).await?;
        }
        *held_by = Some(scope);
        tokio::time::sleep(Duration::from_millis(budgets::RECHECK)).await;
        Ok(())
    }
}
