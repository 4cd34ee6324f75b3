//! Does what has been admitted.

use super::{
    Device,
    admission::{Admitted, Resolved, Stop},
    blocking,
    gate::{JobGate, Purpose},
    jobs::Job,
};
use crate::{
    broker::BrokerError,
    policy::{Effect, Target},
    workspace::{Checkout, Destination, Staged},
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
        match (&job.request.action, &admitted.resolved) {
            (Action::Run { command, timeout_seconds }, Resolved::Command(checkout)) => {
                Ok(self.run_command(job, &admitted, checkout, command, *timeout_seconds).await?)
            }
            (Action::SetUp { again }, Resolved::Command(checkout)) => {
                Ok(self.set_up(job, &admitted, checkout, *again).await?)
            }
            (Action::Http(request), Resolved::Url(url)) => {
                let purpose = Purpose::Fetch {
                    asker: admitted.asker.clone(),
                    url: url.clone(),
                    effect: admitted.effect,
                };
                let gate = JobGate::new(self, job, purpose);
                let fetched = job.cancel.run_until_cancelled(self.broker.fetch(&gate, request.clone())).await;
                match (fetched.ok_or_else(cut_short)?, gate.into_denial()) {
                    (Ok(response), _) => Ok(Output::Http(response)),
                    (Err(BrokerError::Denied(_)), Some(denial)) => Err(Outcome::Denied(denial).into()),
                    (Err(BrokerError::Denied(reason)), None) => Err(self.state().deny(
                        &admitted.subject,
                        "broker",
                        &reason,
                        "Use another origin, or report this.",
                    )),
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

    async fn publish(
        self: &Arc<Self>,
        job: &Arc<Job>,
        admitted: &Admitted,
        checkout: &Checkout,
        staged: &Staged,
    ) -> Result<Output> {
        let workspace = admitted.policy.workspace(&admitted.asker).context("the workspace is gone")?;
        let Some(remote) = &workspace.remote else {
            let file = workspace.patches.as_ref().map(|folder| folder.join(format!("{}.patch", job.task())));
            return checkout
                .push(staged, &file.map_or(Destination::Branch, |file| Destination::Patch { file }))
                .await;
        };
        let purpose = Purpose::Push { policy: admitted.policy.clone(), remote: remote.clone() };
        let gate = Arc::new(JobGate::new(self, job, purpose));
        let relay = self.broker.relay(gate, workspace.credential.as_deref(), remote)?;
        checkout
            .push(staged, &Destination::Remote { url: relay.url.clone(), header: Some(relay.header.clone()) })
            .await
    }
}

fn on_files(action: &Action, Admitted { resolved, policy, asker, .. }: &Admitted) -> Result<Output> {
    let Resolved::File(checkout, path) = resolved else {
        anyhow::bail!("the action was resolved as another kind")
    };
    // An approval to look in a folder covers what its own rule covers, and no other rule's files.
    let folder = policy.judge(asker, Target::Browse(path.as_str()));
    let visible = |path: &str| {
        let file = policy.judge(asker, Target::Read(path));
        file.effect == Effect::Allow || (file.effect, &file.rule) == (folder.effect, &folder.rule)
    };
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
