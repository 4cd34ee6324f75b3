//! Prepares a clone's dependencies before the model starts. See `docs/environments.md`.

mod gate;
mod report;
mod trial;

pub use gate::Traffic;
pub use report::{LastSetup, SetupReport};
pub use trial::{Trial, Tried};

use super::{
    Device,
    admission::{Admitted, Resolved, Stop},
    command,
    gate::{JobGate, Purpose},
    jobs::Job,
    note,
};
use crate::{
    broker::{Broker, Upstream},
    policy::{Effect, Policy, Setup, SetupAccess, Target},
    workspace::{Checkout, Inputs, Layer, Prepared, Snapshot, Trust},
};
use anyhow::{Context, Result, ensure};
use gate::SetupGate;
use reeve_protocol::{Action, Deed, Digest, Output, Right};
use reeve_sandbox::Sandbox;
use std::{
    collections::{BTreeSet, HashMap},
    sync::{Arc, Mutex, OnceLock, PoisonError, Weak},
    time::{Duration, Instant},
};
use tokio::sync::OwnedMutexGuard;

const MAX_LISTED: usize = 50;
const TOUCHED: &str = "the task may have changed its files, so running the set-up takes the right `setup`";

/// Holds the failure of the run that others waited for, so that they need not each wait out their own.
type Turn = tokio::sync::Mutex<Option<SetupReport>>;

#[derive(Default)]
pub(super) struct Setups {
    /// By task and by snapshot.
    turns: Mutex<HashMap<String, Weak<Turn>>>,
    /// Set only on the scratch device of a trial that learns the origins. It gets the run's traffic.
    learning: OnceLock<Mutex<Traffic>>,
}

impl Setups {
    async fn turn(&self, name: String, job: &Job) -> Result<OwnedMutexGuard<Option<SetupReport>>> {
        let turn = {
            let mut turns = self.turns.lock().unwrap_or_else(PoisonError::into_inner);
            turns.retain(|_, turn| turn.strong_count() > 0);
            let turn = turns.get(&name).and_then(Weak::upgrade).unwrap_or_default();
            turns.insert(name, Arc::downgrade(&turn));
            turn
        };
        job.cancel.run_until_cancelled(turn.lock_owned()).await.context("it was stopped before it ended")
    }
}

/// Call it before an admitted action begins.
pub(super) fn mark_if_changing(action: &Action, resolved: &Resolved) -> Result<()> {
    let is_changing = matches!(action.right(), Right::Write | Right::Run | Right::Setup)
        && *action != Action::SetUp { again: false };
    match resolved {
        Resolved::File(checkout, _) | Resolved::Command(checkout) | Resolved::SetUp(checkout, _)
            if is_changing =>
        {
            checkout.mark_touched()
        }
        _ => Ok(()),
    }
}

/// What an approver is shown.
pub(super) fn deed(policy: &Policy, checkout: &Checkout, changed: &[String]) -> Result<Deed> {
    let setup = setup_of(policy, checkout)?;
    Ok(Deed::SetUp { command: setup.run.clone(), origins: setup.reach(), inputs: changed.into() })
}

fn setup_of<'a>(policy: &'a Policy, checkout: &Checkout) -> Result<&'a Setup> {
    policy.setup(checkout.workspace()).context("the device's policy gives this workspace no set-up")
}

async fn inputs_of(policy: &Arc<Policy>, checkout: &Checkout) -> Result<Inputs> {
    let (policy, workspace) = (policy.clone(), checkout.workspace().to_owned());
    checkout.inputs(move |path| policy.setup(&workspace).is_some_and(|setup| setup.is_input(path))).await
}

/// One request for a set-up.
struct Run<'a> {
    device: &'a Arc<Device>,
    job: &'a Arc<Job>,
    policy: &'a Arc<Policy>,
    setup: &'a Setup,
    checkout: &'a Checkout,
    access: SetupAccess,
    again: bool,
}

impl Device {
    /// With the inputs that the task has changed.
    pub(super) async fn resolve_setup(&self, checkout: Checkout, again: bool) -> Result<Resolved> {
        let policy = self.state().policy.clone();
        setup_of(&policy, &checkout)?;
        if !again {
            return Ok(Resolved::SetUp(checkout, Vec::new()));
        }
        let (before, now) = (checkout.prepared()?.inputs, inputs_of(&policy, &checkout).await?);
        let paths: BTreeSet<_> = before.keys().chain(now.keys()).collect();
        let mut changed: Vec<String> =
            paths.into_iter().filter(|path| before.get(*path) != now.get(*path)).cloned().collect();
        if changed.len() > MAX_LISTED {
            let rest = changed.split_off(MAX_LISTED).len();
            changed.push(format!("and {rest} more"));
        }
        Ok(Resolved::SetUp(checkout, changed))
    }

    pub(super) async fn set_up(
        self: &Arc<Self>,
        job: &Arc<Job>,
        Admitted { policy, asker, subject, .. }: &Admitted,
        checkout: &Checkout,
        again: bool,
    ) -> Result<Output, Stop> {
        let is_vouched_for = again
            || (checkout.trust() != Trust::Outsider
                && checkout.taint().least_trusted != reeve_protocol::Role::Outsider)
            || policy.judge(asker, Target::Setup).effect == Effect::Allow;
        let access = match self.setups.learning.get() {
            Some(_) => SetupAccess::Trial,
            None if is_vouched_for => SetupAccess::Full,
            None => SetupAccess::Public,
        };
        let run =
            Run { device: self, job, policy, setup: setup_of(policy, checkout)?, checkout, access, again };
        let _one_at_a_time = self.setups.turn(job.task().into(), job).await?;
        let mut prepared = checkout.prepared()?;
        let SetupReport { passed, summary } = match prepared.first.clone() {
            _ if again => run.in_place(&mut prepared).await?,
            Some((passed, summary)) => return Ok(Output::SetUp { passed, summary }),
            None if checkout.is_untouched() => run.first(&mut prepared).await?,
            None => {
                return Err(self.state().deny(subject, "set-up", TOUCHED, "Ask to run the set-up again."));
            }
        };
        prepared.first.get_or_insert((passed, summary.clone()));
        checkout.set_prepared(&prepared)?;
        Ok(Output::SetUp { passed, summary })
    }
}

impl Run<'_> {
    async fn first(&self, prepared: &mut Prepared) -> Result<SetupReport> {
        let Self { policy, checkout, .. } = *self;
        prepared.inputs = inputs_of(policy, checkout).await?;
        // What was installed for one path would not work at another.
        if !self.device.sandbox.as_ref().is_ok_and(Sandbox::has_fixed_paths) {
            return self.in_place(prepared).await.inspect(|report| self.keep(report));
        }
        let key = (policy.setup_digest(checkout.workspace()), &prepared.inputs);
        let key = Digest::of(serde_json::to_vec(&key)?);
        let shared = checkout.shared_snapshot(key);
        let own = checkout.own_snapshot(key, &format!("{:?}", self.access));
        let ready = || [&shared].into_iter().chain(&own).find(|snapshot| snapshot.exists());

        let mut turn = None;
        if let Some(own) = own.as_ref().filter(|_| ready().is_none()) {
            turn = Some(self.device.setups.turn(own.name(), self.job).await?);
        }
        if let Some(snapshot) = ready() {
            turn = None;
            match self.restore(snapshot).await {
                Ok(layer) => {
                    let report = SetupReport::passed("The set-up's files were restored from its snapshot.");
                    return self.apply(layer, report, prepared).await;
                }
                Err(error) => tracing::warn!("running the set-up, since its snapshot failed: {error:#}"),
            }
        }
        if let Some(failure) = turn.as_ref().and_then(|turn| (**turn).clone()) {
            return Ok(failure);
        }

        let mut draft = checkout.draft().await?;
        // So the key and the copy are both of the clone as the device made it.
        ensure!(checkout.is_untouched(), TOUCHED);
        let mut report = self.command(&draft.checkout).await?;
        let layer = draft.take_layer().await.context("cannot collect what the set-up left")?;
        if let Some(own) = own.as_ref().filter(|_| report.passed)
            && let Err(error) = draft.save(&layer, own).await
        {
            report.add(format!("No snapshot was kept, so the next task will run it too: {error:#}"));
        }
        self.keep(&report);
        if let Some(mut turn) = turn {
            *turn = Some(report.clone()).filter(|report| !report.passed);
        }
        tokio::task::spawn_blocking(move || drop(draft)).await?;
        // Also after a failure, since part of it may work.
        self.apply(layer, report, prepared).await
    }

    async fn restore(&self, snapshot: &Snapshot) -> Result<Layer> {
        let times = async {
            if self.checkout.restore_times(snapshot).await? {
                // Otherwise git would take every file for changed until it had read it.
                let refresh = "git update-index -q --ignore-submodules --refresh".into();
                self.device.run_git(self.checkout, refresh, &self.job.cancel).await?;
            }
            anyhow::Ok(())
        };
        let (layer, times) = tokio::join!(self.checkout.copy_snapshot(snapshot), times);
        times.and(layer)
    }

    async fn apply(
        &self,
        layer: Layer,
        mut report: SetupReport,
        prepared: &mut Prepared,
    ) -> Result<SetupReport> {
        let applied = self.checkout.apply(layer).await;
        let (added, replaced) = applied.context("cannot put what the set-up left into the clone")?;
        prepared.added.extend(added);
        if !replaced.is_empty() {
            report.add(format!("The set-up's own folders replace these caches: {}.", replaced.join(", ")));
        }
        Ok(report)
    }

    /// In the task's own clone. It makes no snapshot.
    async fn in_place(&self, prepared: &mut Prepared) -> Result<SetupReport> {
        let before = self.checkout.listing().await?;
        let report = self.command(self.checkout).await;
        prepared.added.extend(self.checkout.exclude_new(before).await?);
        report
    }

    async fn command(&self, checkout: &Checkout) -> Result<SetupReport> {
        let Self { device, job, policy, setup, access, again, .. } = *self;
        let gate = Arc::new(SetupGate {
            gate: JobGate::new(device, job, Purpose::SetUp { access, again }),
            policy: policy.clone(),
            workspace: checkout.workspace().into(),
            access,
            traffic: Mutex::default(),
        });
        let broker = match &setup.proxy {
            Some(proxy) => Broker::default().behind(Some(Upstream::new(proxy.0.as_str())?)),
            None => device.broker.clone(),
        };
        let timeout =
            Duration::from_secs(setup.seconds.min(policy.settings().budgets.command_seconds).into());
        let mut spec = command::spec(policy, checkout, &format!("set -e\n{}", setup.run), timeout);
        let is_online = device.sandbox.as_ref().is_ok_and(Sandbox::has_loopback);
        let routes = is_online.then(|| gate::routes(policy, setup));
        if let Some(routes) = &routes {
            spec.add_env(routes.env());
            spec.listen = routes.ports();
        }
        let (began, mut running) = (Instant::now(), device.spawn(spec).await?);
        let serve = |routes| broker.serve_command(gate.clone(), routes, running.take_listeners());
        let _broker = routes.map(serve).transpose()?;
        job.progress.get_or_init(|| running.progress());
        let finished = command::finish(running, &job.cancel).await?;
        let traffic = gate.traffic().clone();
        let mut report = SetupReport::of(&finished, began.elapsed(), timeout, &traffic);
        if !report.passed && !is_online {
            report.add("Commands have no network on this device. `reeve doctor` says how to allow it.");
        }
        if let Some(learnt) = device.setups.learning.get() {
            *learnt.lock().unwrap_or_else(PoisonError::into_inner) = traffic;
        }
        Ok(report)
    }

    /// Another branch's failure says nothing about the workspace.
    fn keep(&self, report: &SetupReport) {
        if self.checkout.is_on_default_branch() {
            note(report.keep(self.device.folder.path(), self.policy, self.checkout.workspace()));
        }
    }
}
