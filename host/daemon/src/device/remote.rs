//! The daemon's own requests for a task's repository: fetches, pushes, submodules and Git LFS.
//! No task chooses their contents, and none of their replies reaches a model unless git has checked its hash.

use super::{
    Device, State,
    admission::{REPORT, Stop},
    gate::{self, subject_of},
    jobs::Job,
};
use crate::{
    broker::{Ask, Gate, Permit, Relay},
    policy::{self, Asker, Effect, Policy, Target, Workspace},
    workspace::{Access, Source, is_tasks},
};
use anyhow::{Context, Result, ensure};
use reeve_protocol::{Audience, Event, HttpRequest, Right, Role, Subject, Taint, repository_key};
use std::{fs::File, io::Write, sync::Arc, time::Duration};
use url::Url;

/// These requests carry nothing that the task has read, but for uploads, which its publish was judged on.
const NO_TASKS_TEXT: &[policy::Source] = &[policy::Source::Private, policy::Source::Team];
const SILENCE: Duration = Duration::from_secs(300);

#[derive(Clone)]
pub(super) struct RemoteAccess {
    device: Arc<Device>,
    policy: Arc<Policy>,
    asker: Asker,
    subject: Subject,
    /// None while the task's clone is being made.
    job: Option<Arc<Job>>,
    /// A publish has been admitted.
    may_push: bool,
    /// The workspace whose `remote` and `credential` it may use.
    lender: Option<String>,
}

impl RemoteAccess {
    pub fn new(
        device: &Arc<Device>,
        policy: &Arc<Policy>,
        asker: &Asker,
        subject: &Subject,
        job: Option<&Arc<Job>>,
    ) -> Self {
        Self {
            device: device.clone(),
            policy: policy.clone(),
            asker: asker.clone(),
            subject: Subject { rule: None, taint: None, ..subject.clone() },
            job: job.cloned(),
            may_push: false,
            lender: asker.workspace.clone(),
        }
    }

    pub fn for_push(self) -> Self {
        Self { may_push: true, ..self }
    }

    pub fn source(&self) -> Result<Source> {
        let name = self.asker.workspace.as_ref();
        let (name, workspace) =
            name.zip(self.policy.workspace(&self.asker)).context("the workspace is gone")?;
        Ok(workspace.source(name))
    }

    fn lender(&self) -> Option<(&Workspace, &Url)> {
        let workspace = self.policy.settings().workspaces.get(self.lender.as_ref()?)?;
        Some((workspace, workspace.remote.as_ref()?))
    }

    /// Gives whether it may go to a private address.
    fn allow(&self, state: &mut State, ask: Ask<'_>) -> Result<bool, Stop> {
        let (subject, (method, url, credential)) = (subject_of(Some(ask), &self.subject), gate::parts(ask));
        let deny = |state: &mut State, rule, reason: &str| Err(state.deny(&subject, rule, reason, REPORT));
        if let Some(job) = &self.job {
            state.check_standing(job)?;
        }
        let (is_stopped, budget) = (state.memory.flags.stopped, state.policy.settings().budgets.http);
        let task = state.memory.task(self.subject.task.as_deref().unwrap_or_default())?;
        let Some(task) = task.filter(|task| task.is_open() && !is_stopped) else {
            return deny(state, "grant", "the task's grant has ended, or the device is stopped");
        };
        if self.job.is_some() && task.sent >= budget.into() {
            return deny(state, "budget", &format!("the task has made all of its {budget} HTTP requests"));
        }
        match self.lender().and_then(|(_, remote)| service(remote, method, url)) {
            Some(Service::Read) => Ok(true),
            Some(Service::Push) if self.may_push => Ok(true),
            Some(Service::Upload) if self.may_push && self.policy.settings().version >= Some(2) => Ok(true),
            Some(Service::Upload) if self.may_push => {
                deny(state, "remote", "uploading Git LFS files takes `version = 2` in the device's policy")
            }
            Some(_) => deny(state, "remote", "no publish has been allowed"),
            // A submodule that is no workspace, or a server's separate store of large files.
            None => {
                let verdict = state.policy.judge_released(
                    &self.asker,
                    Target::Http { method, url, credential },
                    NO_TASKS_TEXT,
                );
                match verdict.effect {
                    Effect::Allow => Ok(verdict.private_addresses),
                    _ => deny(
                        state,
                        &verdict.rule,
                        &format!("no rule allows `http` to {}", url.origin().ascii_serialization()),
                    ),
                }
            }
        }
    }
}

enum Service {
    Read,
    Push,
    Upload,
}

/// What a request would do to the repository at `remote`, if it is one of git's or of Git LFS.
fn service(remote: &Url, method: &str, url: &Url) -> Option<Service> {
    let repository = remote.as_str().trim_end_matches('/');
    match (method, url.as_str().strip_prefix(repository)) {
        ("GET", Some("/info/refs?service=git-upload-pack")) | ("POST", Some("/git-upload-pack")) => {
            return Some(Service::Read);
        }
        ("GET", Some("/info/refs?service=git-receive-pack")) | ("POST", Some("/git-receive-pack")) => {
            return Some(Service::Push);
        }
        _ => {}
    }
    // Forges answer with the repository's name in their own case.
    let (url, prefix) =
        (url.as_str().to_lowercase(), format!("{}.git/", repository.trim_end_matches(".git")));
    let rest = url.strip_prefix(&prefix.to_lowercase())?;
    match (method, rest.strip_prefix("info/lfs/").or(rest.strip_prefix("gitlab-lfs/"))?) {
        ("POST", "objects/batch") => Some(Service::Read),
        ("GET", rest) if rest.starts_with("objects/") => Some(Service::Read),
        ("PUT", rest) if rest.starts_with("objects/") => Some(Service::Upload),
        ("POST", rest) if rest.ends_with("verify") => Some(Service::Upload),
        _ => None,
    }
}

#[async_trait::async_trait]
impl Gate for RemoteAccess {
    async fn judge(&self, ask: Ask<'_>) -> Result<Permit, String> {
        self.device.refresh();
        let private_addresses = self.allow(&mut self.device.state(), ask).map_err(|stop| stop.to_string())?;
        gate::permit(self.policy.clone(), ask, private_addresses).await
    }

    async fn sending(&self, ask: Ask<'_>) -> Result<(), String> {
        {
            let mut state = self.device.state();
            self.allow(&mut state, ask).map_err(|stop| stop.to_string())?;
            state
                .record(&subject_of(Some(ask), &self.subject), Event::Sent)
                .map_err(|error| format!("{error:#}"))?;
        }
        self.device.syncer.sync().await.map_err(|error| format!("{error:#}"))
    }

    fn refused(&self, ask: Option<Ask<'_>>, cause: &str) {
        self.device.state().deny(&subject_of(ask, &self.subject), "broker", cause, REPORT);
    }
}

#[async_trait::async_trait]
impl Access for RemoteAccess {
    fn relay(&self, repository: &Url) -> Result<(Relay, Taint)> {
        let (mut gate, mut taint) = (self.clone(), Taint::default());
        if self.lender().is_none_or(|(_, own)| own != repository) {
            // A submodule. It is lent by another workspace only if the task could read all of that one.
            let key = repository_key(repository.as_str());
            let lender = self.policy.settings().workspaces.iter().find(|(name, workspace)| {
                let asker = Asker { workspace: Some((*name).clone()), ..self.asker.clone() };
                workspace.remote.as_ref().is_some_and(|remote| repository_key(remote.as_str()) == key)
                    && self.policy.reads_everything(&asker)
            });
            (gate.lender, gate.may_push) = (lender.map(|(name, _)| name.clone()), false);
            taint.sources.extend(
                gate.lender()
                    .map(|(lender, _)| lender.visibility.audience())
                    .filter(|audience| *audience != Audience::Public),
            );
        }
        let (credential, url) = match gate.lender() {
            Some((workspace, remote)) => (workspace.credential.clone(), remote.clone()),
            None => {
                let url =
                    Url::parse(&format!("{}/git-upload-pack", repository.as_str().trim_end_matches('/')))?;
                let verdict = self.policy.judge_released(
                    &self.asker,
                    Target::Http { method: "POST", url: &url, credential: None },
                    NO_TASKS_TEXT,
                );
                ensure!(
                    verdict.effect == Effect::Allow,
                    "the device's policy has no workspace for it that the task may read, and no rule allows `http` to {}",
                    url.origin().ascii_serialization()
                );
                (None, repository.clone())
            }
        };
        Ok((self.device.broker.relay(Arc::new(gate), credential.as_deref(), &url)?, taint))
    }

    async fn transfer(&self, mut request: HttpRequest, into: &mut File, most: u64) -> Result<u16> {
        let url = Url::parse(&request.url)?;
        let own = self.lender().filter(|(_, remote)| service(remote, &request.method, &url).is_some());
        request.credential = own.and_then(|(workspace, _)| workspace.credential.clone());
        let following = tokio::time::timeout(6 * SILENCE, self.device.broker.follow(self, request));
        let (mut reply, mut size) = (following.await.context("the server did not answer")??, 0);
        while reply.status.is_success()
            && let Some(piece) =
                tokio::time::timeout(SILENCE, reply.next()).await.context("the server fell silent")??
        {
            size += piece.len() as u64;
            ensure!(size <= most, "the server sent more than {most} bytes");
            into.write_all(&piece)?;
        }
        Ok(reply.status.as_u16())
    }

    fn may_publish(&self, branch: &str) -> bool {
        let verdict = self.policy.judge(&self.asker, Target::publish(branch, &[]));
        let has_right = self.policy.rights(&self.asker).contains(&Right::Publish);
        // An outsider's task must not add to a member's.
        has_right
            && verdict.effect != Effect::Deny
            && (!is_tasks(branch) || self.asker.mandate.role >= Role::Member)
    }

    fn least_trusted_by(&self, task: &str) -> Option<Role> {
        Some(self.device.state().memory.task(task).ok()??.taint.least_trusted)
    }
}
