//! Runs what a task's step has dispatched. A job may run again after a crash, so each effect that it has
//! is safe to repeat, and its result is committed together with the end of its entry.

mod acting;
mod background;
mod calling;
mod conversing;
mod device;
mod forge;
mod mcp;
mod opening;
mod output;
mod pull_request;
mod repository;
mod request;
mod review;
mod set_up;
mod target;
mod thinking;

pub use device::Held;
pub use set_up::SET_UP_TOOL;

use crate::{
    host::{Host, lock, now},
    keys, records,
    scheduler::{Bell, Next},
    tasks::{self, Dispatched},
    telemetry::{Kind, Work},
};
use anyhow::Result;
use reeve_core::{
    router::Ask,
    task::{Job, Mail, Task},
    thread::Received,
};
use reeve_protocol::Call;
use reeve_store::{Txn, using_reserve};
use std::{sync::Arc, time::Duration};

#[derive(Clone)]
pub struct Running {
    pub host: Arc<Host>,
    /// As it was when the job began.
    pub task: Arc<Task>,
    pub id: u64,
    pub queue: String,
    pub bell: Bell,
}

/// How a job ends.
enum Ending {
    Mail(Mail),
    /// A report that may now go to the Router.
    Card {
        trigger: String,
        report: Ask,
    },
    Nothing,
    Later(Option<Duration>),
}

pub async fn serve(host: &Arc<Host>, queue: &str, task: &str, bell: &Bell) -> Result<Next> {
    let Some(entry) = host.db.peek::<Dispatched>(queue, 1).await?.pop() else { return Ok(Next::Idle) };
    // The dispatch must be durable, and this host not fenced off, before the job has any effect.
    host.begin().commit().await?;
    let task = Arc::new(host.begin().require(&keys::task(task)).await?);
    let running =
        Running { host: host.clone(), task, id: entry.value.id, queue: queue.into(), bell: bell.clone() };

    let began = now();
    let ending = tokio::select! {
        biased;
        ending = running.run(entry.value.job.clone()) => Some(ending),
        withdrawn = running.withdrawn() => withdrawn.err().map(Err),
    };
    let request = lock(&host.devices.requests).remove(queue);
    if let (None, Some(request)) = (&ending, request) {
        let _ = running.call_unseen(&Call::Cancel { task: running.task.id.clone(), request }).await;
    }
    let ending = ending.transpose()?.unwrap_or(Ending::Nothing);
    running.report(&entry.value.job, began, &ending);
    if let Ending::Later(least) = ending {
        return Ok(Next::Retry(least));
    }
    transact!(host, |txn| {
        if matches!(ending, Ending::Nothing) {
            txn.use_reserve();
        }
        if txn.consume(&entry).await? {
            running.record(txn, &ending).await?;
        }
    });
    Ok(Next::Again)
}

impl Running {
    async fn run(&self, job: Job) -> Result<Ending> {
        match job {
            Job::Open => self.open().await,
            Job::Close => using_reserve(self.close()).await,
            Job::Think { instructions, tools, messages } => self.think(&instructions, tools, messages).await,
            Job::Call(call) => self.call(call).await,
            Job::Release { trigger, state, summary } => {
                let (to, mut task) = (self.received(&trigger).await?, Task::clone(&self.task));
                let summary = match self.may_release(&to, &self.with_caveat(summary.clone())).await? {
                    true => summary,
                    false => {
                        task.checkout.stale = None;
                        format!(
                            "The report was not released to this thread. `reeve why {}` shows it.",
                            task.id
                        )
                    }
                };
                Ok(Ending::Card { trigger, report: tasks::report(&task, &to, state, summary) })
            }
        }
    }

    fn report(&self, job: &Job, began: u64, ending: &Ending) {
        let (name, tool) = match job {
            Job::Open => ("open", None),
            Job::Close => ("close", None),
            Job::Think { .. } => ("model", None),
            Job::Release { .. } => ("release", None),
            // A model may call any name, and only a real one is not its own words.
            Job::Call(call) => ("tool", self.task.tools.contains(&call.name).then_some(call.name.as_str())),
        };
        let failed = matches!(
            ending,
            Ending::Later(_) | Ending::Mail(Mail::Broken { .. } | Mail::Result { failed: true, .. })
        );
        let kind = Kind::Job { task: &self.task.id, name, tool };
        self.host.telemetry.note(Work { trigger: &self.task.mandate.trigger, kind, began, failed });
    }

    async fn record(&self, txn: &mut Txn<'_>, ending: &Ending) -> Result<()> {
        match ending {
            Ending::Mail(mail) => txn.push(&keys::task_inbox(&self.task.id), mail),
            Ending::Card { trigger, report } => {
                records::push_card(txn, &self.received(trigger).await?, report.clone());
            }
            Ending::Nothing | Ending::Later(_) => {}
        }
        Ok(())
    }

    async fn is_wanted(&self) -> Result<bool> {
        Ok(self.host.db.is_queued(&self.queue, self.id).await?)
    }

    async fn withdrawn(&self) -> Result<()> {
        let mut bell = self.bell.clone();
        loop {
            bell.mark_unchanged();
            if !self.is_wanted().await? {
                return Ok(());
            }
            bell.changed().await?;
        }
    }

    async fn received(&self, trigger: &str) -> Result<Received> {
        crate::places::refresh(&self.host, self.host.begin().require(&keys::trigger(trigger)).await?).await
    }

    pub async fn tell(&self, mail: &Mail) -> Result<()> {
        transact!(self.host, |txn| txn.push(&keys::task_inbox(&self.task.id), mail));
        Ok(())
    }

    /// Adds how old the code is, if a fetch has failed.
    fn with_caveat(&self, text: String) -> String {
        self.task.checkout.stale.iter().fold(text, |text, stale| format!("{text}\n\n{stale}"))
    }

    fn broken(&self, reason: impl ToString) -> Ending {
        Ending::Mail(Mail::Broken { job: self.id, reason: reason.to_string() })
    }
}
