//! Commands in a task's clone. All of them run in the sandbox.

use super::{
    Device,
    admission::Admitted,
    blocking,
    gate::{JobGate, Purpose},
    jobs::Job,
};
use crate::{
    broker::Routes,
    policy::{Asker, Policy},
    workspace::{Checkout, Ran},
};
use anyhow::{Context, Result, anyhow, ensure};
use reeve_protocol::{Output, Right};
use reeve_sandbox::{Exceeded, Finished, Running, Spec, Task};
use std::{
    sync::{Arc, PoisonError},
    time::Duration,
};
use tokio_util::sync::CancellationToken;

/// Bytes that are not UTF-8 triple as text, and the end must still fit in a tool's result.
const MAX_OUTPUT: usize = 4 << 20;
const GIT_TIME: Duration = Duration::from_secs(300);
const LEFT_PROCESSES: &str = "Processes that this command left running were stopped when it ended. To keep a \
                              server running for later commands, start it as a background command, without `&`.";

pub(super) fn routes(policy: &Policy, asker: &Asker) -> Routes {
    let offers = policy.credential_offers(Some(asker)).into_iter();
    let origin = |name: &str| Some(policy.settings().credentials.get(name)?.origin.0.clone());
    let credentials = offers.filter_map(|offer| Some((offer.name.clone(), origin(&offer.name)?))).collect();
    Routes { credentials, loopback: policy.loopback_origins(asker) }
}

/// The command shares nothing with others but its folders, until it is given their `task`.
pub(super) fn spec(policy: &Policy, checkout: &Checkout, line: &str, timeout: Duration) -> Spec {
    let settings = policy.sandbox(checkout.workspace());
    let mut spec = Spec::shell(line, checkout.dir(), checkout.home());
    (spec.repo, spec.tmp) = (Some(checkout.dir()), Some(checkout.tmp()));
    (spec.limits, spec.timeout) = (settings.limits(), timeout);
    spec.read_only.extend(settings.read_only.into_iter().chain(checkout.borrowed()));
    // Gradle's daemon could not outlive the command.
    spec.env.insert("GRADLE_OPTS".into(), "-Dorg.gradle.daemon=false".into());
    spec.env.extend(settings.env);
    spec
}

/// If the command ran into a limit, its output ends with a line that says which.
pub(super) async fn finish(running: Running, cancel: &CancellationToken) -> Result<Finished> {
    let killer = running.killer();
    let mut ended = std::pin::pin!(running.wait());
    let mut finished = match cancel.run_until_cancelled(&mut ended).await {
        Some(finished) => finished,
        None => {
            killer.kill();
            ended.await
        }
    };
    ensure!(finished.code.is_some() || !cancel.is_cancelled(), "the command was stopped before it ended");
    if let Some(limit) = finished.exceeded {
        let stopped = if finished.code.is_none() { "The command was stopped. " } else { "" };
        add_note(&mut finished.output, &format!("{stopped}{}", explain(limit)));
    }
    Ok(finished)
}

fn explain(limit: Exceeded) -> String {
    let raise = |key| format!("The device's owner can raise `{key}` under [sandbox] in the policy.");
    match limit {
        Exceeded::Memory(bytes) => format!(
            "The task's commands used more than its memory limit of {} MiB. Run fewer jobs at once. {}",
            bytes >> 20,
            raise("memory_mib")
        ),
        Exceeded::Disk(bytes) => format!(
            "The task's files (the clone, the home folder and /tmp) take more than its disk limit of {} MiB. \
             Delete some before writing more. {}",
            bytes >> 20,
            raise("disk_mib")
        ),
        Exceeded::Reserve => "The device's disk is nearly full. Delete files that the task no longer needs, \
                              or report that the device's owner must free some space."
            .into(),
    }
}

fn add_note(output: &mut String, note: &str) {
    let gap = if output.is_empty() || output.ends_with('\n') { "" } else { "\n" };
    *output += &format!("{gap}[reeve: {note}]\n");
}

impl Device {
    pub(super) async fn run_command(
        self: &Arc<Self>,
        job: &Arc<Job>,
        Admitted { policy, asker, .. }: &Admitted,
        checkout: &Checkout,
        line: &str,
        seconds: Option<u32>,
    ) -> Result<Output> {
        let seconds = seconds.unwrap_or(u32::MAX).min(policy.settings().budgets.command_seconds);
        let mut spec = spec(policy, checkout, line, Duration::from_secs(seconds.into()));
        (spec.max_output, spec.task) = (MAX_OUTPUT, self.sandbox_of(job.task()));
        let online = job.grant.limits().rights.contains(&Right::Http)
            && self.sandbox.as_ref().is_ok_and(|sandbox| sandbox.has_loopback());
        let routes = online.then(|| routes(policy, asker));
        if let Some(routes) = &routes {
            spec.add_env(routes.env());
            spec.listen = routes.ports();
        }
        let mut running = self.spawn(spec).await?;
        let gate = || Arc::new(JobGate::new(self, job, Purpose::Command));
        let _broker = routes
            .map(|routes| self.broker.serve_command(gate(), routes, running.take_listeners()))
            .transpose()?;

        job.progress.get_or_init(|| running.progress());
        let Finished { code, timed_out, mut output, left_processes, .. } =
            finish(running, &job.cancel).await?;
        if left_processes {
            add_note(&mut output, LEFT_PROCESSES);
        }
        Ok(Output::Run { code, timed_out, output })
    }

    fn sandbox_of(&self, task: &str) -> Task {
        let mut all = self.sandboxes.lock().unwrap_or_else(PoisonError::into_inner);
        if !all.contains_key(task) {
            let state = self.state();
            all.retain(|id, _| state.memory.tasks.get(id).is_some_and(|task| task.is_open()));
        }
        all.entry(task.into()).or_default().clone()
    }

    /// For the daemon's own use of git in a clone. It has no network.
    pub(super) async fn run_git(
        &self,
        checkout: &Checkout,
        line: String,
        cancel: &CancellationToken,
    ) -> Result<Ran> {
        // The task may have spoilt its /tmp.
        self.run_own(Spec { tmp: None, ..self.git_spec(checkout, &line) }, cancel).await
    }

    /// As [`Self::run_git`], with the task's `/tmp`, where it may have a linked work tree.
    pub(super) async fn read_changes(&self, checkout: &Checkout, line: String) -> Result<Ran> {
        self.run_own(self.git_spec(checkout, &line), &self.ending).await
    }

    fn git_spec(&self, checkout: &Checkout, line: &str) -> Spec {
        let policy = self.state().policy.clone();
        let mut spec = spec(&policy, checkout, line, GIT_TIME);
        // A task's work must be saved even if it has filled the disk.
        (spec.limits.disk, spec.limits.may_use_reserve) = (u64::MAX, true);
        spec
    }

    async fn run_own(&self, spec: Spec, cancel: &CancellationToken) -> Result<Ran> {
        let Finished { code, output, .. } = finish(self.spawn(spec).await?, cancel).await?;
        Ok(Ran { code, output })
    }

    pub(super) async fn spawn(&self, spec: Spec) -> Result<Running> {
        let sandbox = self.sandbox.clone().map_err(|fault| anyhow!(fault))?;
        blocking(move || sandbox.spawn(spec).context("cannot start the command")).await
    }
}
