//! Does what has been admitted.

use super::{
    Device,
    admission::{Admitted, Resolved, Stop},
    blocking,
    gate::{JobGate, Purpose},
    jobs::Job,
    remote::RemoteAccess,
};
use crate::{
    broker::BrokerError,
    policy::{Effect, Source, Target, Visibility},
    workspace::{Checkout, ClonePath, Staged},
};
use anyhow::{Context, Result, anyhow};
use reeve_protocol::{Action, Outcome, Output};
use std::sync::Arc;

impl Device {
    pub(super) async fn perform(
        self: &Arc<Self>,
        job: &Arc<Job>,
        admitted: Admitted,
    ) -> Result<Output, Stop> {
        let cut_short = || anyhow!("it was cancelled part way, and may have taken effect");
        if job.cancel.is_cancelled() {
            return Err(anyhow!("it was cancelled before it began").into());
        }
        super::setup::mark_if_changing(&job.request.action, &admitted.resolved)?;
        match (&job.request.action, &admitted.resolved) {
            (Action::Run { command, timeout_seconds }, Resolved::Command(checkout)) => {
                Ok(self.run_command(job, &admitted, checkout, command, *timeout_seconds).await?)
            }
            (Action::SetUp { again }, Resolved::SetUp(checkout, _)) => {
                self.set_up(job, &admitted, checkout, *again).await
            }
            (Action::Fetch, Resolved::File(checkout, _)) => Ok(self.fetch(job, &admitted, checkout).await?),
            (Action::Compare { .. }, Resolved::File(checkout, path)) => {
                Ok(Output::Compare(checkout.compare(path.as_str(), &visible_in(path, &admitted)).await?))
            }
            (Action::Http(request), Resolved::Url(_)) => {
                let purpose = Purpose::Fetch { asker: admitted.asker.clone(), effect: admitted.effect };
                let gate = JobGate::new(self, job, purpose);
                let fetched = job.cancel.run_until_cancelled(self.broker.fetch(&gate, request.clone())).await;
                match (fetched.ok_or_else(cut_short)?, gate.into_denial()) {
                    (Ok(response), _) => Ok(Output::Http(response)),
                    (Err(BrokerError::Denied(_)), Some(denial)) => Err(Outcome::Denied(denial).into()),
                    (Err(error), _) => Err(anyhow!(error).into()),
                }
            }
            (Action::Publish, Resolved::Commits(checkout, staged)) => Ok(job
                .cancel
                .run_until_cancelled(self.publish(job, &admitted, checkout, staged))
                .await
                .ok_or_else(cut_short)??),
            (Action::McpTools { server } | Action::McpCall { server, .. }, _) => {
                self.use_server(job, &admitted, server).await
            }
            _ => {
                let job = job.clone();
                Ok(blocking(move || on_files(&job.request.action, &admitted)).await?)
            }
        }
    }

    fn access(self: &Arc<Self>, job: &Arc<Job>, admitted: &Admitted) -> RemoteAccess {
        RemoteAccess::new(self, &admitted.policy, &admitted.asker, &admitted.subject, Some(job))
    }

    async fn fetch(
        self: &Arc<Self>,
        job: &Arc<Job>,
        admitted: &Admitted,
        checkout: &Checkout,
    ) -> Result<Output> {
        let access = self.access(job, admitted);
        let refreshed = job.cancel.run_until_cancelled(checkout.refresh(&access.source()?, &access)).await;
        let stale = refreshed.context("the fetch was cancelled")??;
        let summary = checkout.update_clone(|line| self.run_git(checkout, line, &job.cancel)).await?;
        let summary = stale.into_iter().chain([summary]).collect::<Vec<_>>().join("\n");
        Ok(Output::Fetch { summary, head: checkout.pull_request_head().await? })
    }

    async fn publish(
        self: &Arc<Self>,
        job: &Arc<Job>,
        admitted: &Admitted,
        checkout: &Checkout,
        staged: &Staged,
    ) -> Result<Output> {
        let access = self.access(job, admitted).for_push();
        let source = access.source()?;
        let mut output = checkout.push(staged, &source, &access).await?;
        if let (Output::Publish { released, .. }, Some(remote)) = (&mut output, &source.remote) {
            let kinds = self.state().task_of(job)?.released(remote.as_str(), job.request.private_reads);
            *released = kinds.contains(&Source::Team) || (!kinds.is_empty() && !is_public(admitted));
        }
        Ok(output)
    }
}

fn is_public(Admitted { policy, asker, .. }: &Admitted) -> bool {
    policy.workspace(asker).is_some_and(|workspace| workspace.visibility == Visibility::Public)
}

/// An approval to look in a folder covers what its own rule covers, and no other rule's files.
fn visible_in<'a>(
    folder: &ClonePath,
    Admitted { policy, asker, .. }: &'a Admitted,
) -> impl Fn(&str) -> bool + use<'a> {
    let folder = policy.judge(asker, Target::Browse(folder.as_str()));
    move |path| {
        let file = policy.judge(asker, Target::Read(path));
        file.effect == Effect::Allow || (file.effect, &file.rule) == (folder.effect, &folder.rule)
    }
}

fn on_files(action: &Action, admitted: &Admitted) -> Result<Output> {
    let Resolved::File(checkout, path) = &admitted.resolved else {
        anyhow::bail!("the action was resolved as another kind")
    };
    let visible = visible_in(path, admitted);
    let files = checkout.files()?;
    match action {
        Action::Read { offset, limit, .. } => files.read(path, *offset, *limit),
        Action::List { depth, .. } => files.list(path, *depth, &visible),
        Action::Search { pattern, .. } => files.search(path, pattern, &visible),
        Action::Write { bytes, .. } => files.write(path, &bytes.0),
        _ => anyhow::bail!("the action was resolved as another kind"),
    }
}

/// For the log, which holds no output and no words of a server's.
pub(super) fn summary(outcome: &Outcome, cancelled: bool) -> String {
    match outcome {
        Outcome::Done(Output::Run { code: Some(code), .. }) => format!("exit {code}"),
        Outcome::Done(Output::Run { timed_out: true, .. }) => "timed out".into(),
        Outcome::Done(Output::Http(response)) => format!("status {}", response.status),
        Outcome::Done(Output::McpCall { failed: true, .. }) => "the tool failed".into(),
        Outcome::Done(_) => "done".into(),
        Outcome::Denied(_) => "denied".into(),
        _ if cancelled => "cancelled".into(),
        _ => "failed".into(),
    }
}
