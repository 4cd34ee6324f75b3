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
use reeve_sandbox::{Finished, Running, Spec};
use std::{sync::Arc, time::Duration};
use tokio_util::sync::CancellationToken;

const MAX_OUTPUT: usize = 12 << 20;
const GIT_TIME: Duration = Duration::from_secs(300);

pub(super) fn routes(policy: &Policy, asker: &Asker) -> Routes {
    let offers = policy.credential_offers(Some(asker)).into_iter();
    let origin = |name: &str| Some(policy.settings().credentials.get(name)?.origin.0.clone());
    let credentials = offers.filter_map(|offer| Some((offer.name.clone(), origin(&offer.name)?))).collect();
    Routes { credentials, loopback: policy.loopback_origins(asker) }
}

fn spec(policy: &Policy, checkout: &Checkout, line: &str, timeout: Duration) -> Spec {
    let settings = policy.sandbox(checkout.workspace());
    let mut spec = Spec::shell(line, checkout.dir(), checkout.home());
    spec.writable.push(checkout.dir());
    spec.read_only.extend(settings.read_only.into_iter().chain(checkout.borrowed()));
    spec.env.extend(settings.env);
    spec.timeout = timeout;
    spec
}

async fn finish(running: Running, cancel: &CancellationToken) -> Result<Finished> {
    let killer = running.killer();
    let mut ended = std::pin::pin!(running.wait());
    let finished = match cancel.run_until_cancelled(&mut ended).await {
        Some(finished) => finished,
        None => {
            killer.kill();
            ended.await
        }
    };
    ensure!(finished.code.is_some() || !cancel.is_cancelled(), "the command was stopped before it ended");
    Ok(finished)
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
        spec.max_output = MAX_OUTPUT;
        let online = job.grant.limits().rights.contains(&Right::Http)
            && self.sandbox.as_ref().is_ok_and(|sandbox| sandbox.has_loopback());
        let routes = online.then(|| routes(policy, asker));
        if let Some(routes) = &routes {
            spec.env.extend(routes.env());
            spec.listen = routes.ports();
        }
        let mut running = self.spawn(spec).await?;
        let gate = || Arc::new(JobGate::new(self, job, Purpose::Command));
        let _broker = routes
            .map(|routes| self.broker.serve_command(gate(), routes, running.take_listeners()))
            .transpose()?;

        job.progress.get_or_init(|| running.progress());
        let Finished { code, timed_out, output } = finish(running, &job.cancel).await?;
        Ok(Output::Run { code, timed_out, output })
    }

    /// For the daemon's own use of git in a clone. It has no network.
    pub(super) async fn run_git(
        &self,
        checkout: &Checkout,
        line: String,
        cancel: &CancellationToken,
    ) -> Result<Ran> {
        let policy = self.state().policy.clone();
        let running = self.spawn(spec(&policy, checkout, &line, GIT_TIME)).await?;
        let Finished { code, output, .. } = finish(running, cancel).await?;
        Ok(Ran { code, output })
    }

    pub(super) async fn spawn(&self, spec: Spec) -> Result<Running> {
        let sandbox = self.sandbox.clone().map_err(|fault| anyhow!(fault))?;
        blocking(move || sandbox.spawn(spec).context("cannot start the command")).await
    }
}
