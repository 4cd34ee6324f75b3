//! From a request to leave to begin: the grant, the budgets, the policy, an approval, and a synced record.

use super::{
    Device, State, blocking, gate::without_query, grants::check_taint, jobs::Job, remote::RemoteAccess,
    task::Task,
};
use crate::{
    policy::{Asker, Effect, Policy, Publishing, Target, Verdict},
    workspace::{Checkout, ClonePath, Staged},
};
use anyhow::{Context, anyhow};
use reeve_protocol::{Action, Denial, Event, GrantState, Outcome, Request, Right, Subject, VerifiedGrant};
use std::sync::Arc;
use url::Url;

const MAX_LINKS_KNOWN: usize = 50_000;
const MAX_ADVICE: usize = 12;
pub(super) const REPORT: &str = "Do not try again: report this, with what you have so far.";

/// Any outcome but success.
pub(super) struct Stop(pub Box<Outcome>);

impl std::fmt::Display for Stop {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &*self.0 {
            Outcome::Denied(denial) => denial.fmt(f),
            Outcome::Failed(reason) => f.write_str(reason),
            _ => f.write_str("the request cannot be made"),
        }
    }
}

impl From<Outcome> for Stop {
    fn from(outcome: Outcome) -> Self {
        Self(outcome.into())
    }
}

impl From<anyhow::Error> for Stop {
    fn from(error: anyhow::Error) -> Self {
        Outcome::Failed(format!("{error:#}")).into()
    }
}

/// What an action turns out to touch. This is what is judged, and then what is used.
pub(super) enum Resolved {
    File(Checkout, ClonePath),
    Command(Checkout),
    /// With the inputs that the task has changed.
    SetUp(Checkout, Vec<String>),
    Url(Url),
    Commits(Checkout, Staged),
    Server,
}

pub(super) struct Admitted {
    pub resolved: Resolved,
    pub policy: Arc<Policy>,
    pub asker: Asker,
    /// `Allow`, or the kind of approval that it has.
    pub effect: Effect,
    pub subject: Subject,
}

pub(super) fn subject(task: &Task, grant: &VerifiedGrant, request: &Request) -> Subject {
    let (target, credential) = match &request.action {
        Action::Read { path, .. }
        | Action::List { path, .. }
        | Action::Search { path, .. }
        | Action::Write { path, .. } => (Some(path.clone()), None),
        Action::Run { command, .. } => (Some(command.clone()), None),
        Action::Http(http) => (
            Url::parse(&http.url).ok().map(|url| format!("{} {}", http.method, without_query(&url))),
            http.credential.clone(),
        ),
        Action::Publish => (None, None),
        Action::Fetch => (Some("fetch".into()), None),
        Action::Compare { .. } => (Some("the pull request's changes".into()), None),
        Action::SetUp { .. } => (Some("set-up".into()), None),
        Action::McpTools { server } => (Some(server.clone()), None),
        Action::McpCall { server, tool, .. } => (Some(format!("{server}/{tool}")), None),
    };
    Subject {
        grant: Some(grant.id().into()),
        component: grant.component().cloned(),
        request: Some(request.id.clone()),
        action: Some(request.action.right()),
        target,
        credential,
        ..task.subject()
    }
}

impl Device {
    pub(super) async fn admit(self: &Arc<Self>, job: &Arc<Job>) -> Result<Admitted, Stop> {
        self.state().absorb_taint(job)?;
        let resolved = self.resolve(job).await?;
        let admitted = self.authorize(&mut self.state(), job, resolved)?;
        self.syncer.sync().await?;
        Ok(admitted)
    }

    async fn resolve(self: &Arc<Self>, job: &Arc<Job>) -> Result<Resolved, Stop> {
        let checkout =
            || self.workspaces.find(job.task())?.context("the task has no clone; it must be opened again");
        match &job.request.action {
            Action::Read { path, .. }
            | Action::List { path, .. }
            | Action::Search { path, .. }
            | Action::Write { path, .. }
            | Action::Compare { path: Some(path) } => {
                let (checkout, path) = (checkout()?, path.clone());
                let files = checkout.files()?;
                match blocking(move || files.resolve(&path)).await {
                    Ok(path) => Ok(Resolved::File(checkout, path)),
                    Err(error) => {
                        let instead = "Use a path inside the clone, relative to its root.";
                        Err(self.state().deny(&job.subject, "clone", &format!("{error:#}"), instead))
                    }
                }
            }
            Action::Fetch | Action::Compare { path: None } => {
                let checkout = checkout()?;
                let top = checkout.files()?.resolve(".")?;
                Ok(Resolved::File(checkout, top))
            }
            Action::Run { .. } | Action::SetUp { .. } => match &self.sandbox {
                Ok(_) if let Action::SetUp { again } = job.request.action => {
                    Ok(self.resolve_setup(checkout()?, again).await?)
                }
                Ok(_) => Ok(Resolved::Command(checkout()?)),
                Err(fault) => Err(self.state().deny(
                    &job.subject,
                    "sandbox",
                    fault,
                    "Use the file tools, or report this.",
                )),
            },
            Action::Http(http) => crate::broker::normal_url(&http.url).map(Resolved::Url).map_err(|error| {
                self.state().deny(&job.subject, "broker", &error.to_string(), "Correct the URL.")
            }),
            Action::McpTools { .. } | Action::McpCall { .. } => Ok(Resolved::Server),
            Action::Publish => {
                let checkout = checkout()?;
                let staged = self.stage(job, &checkout).await?;
                Ok(Resolved::Commits(checkout, staged))
            }
        }
    }

    /// Finds what a publish would send, against the server as it is now.
    async fn stage(self: &Arc<Self>, job: &Arc<Job>, checkout: &Checkout) -> Result<Staged, Stop> {
        let access = {
            let mut state = self.state();
            let (asker, _) = state.judge(job, &job.subject, Target::publish(&checkout.branch(), &[]))?;
            state.record(&job.subject, Event::Examined)?;
            RemoteAccess::new(self, &state.policy, &asker, &job.subject, Some(job))
        };
        self.syncer.sync().await?;
        let (source, frozen) = (access.source()?, self.frozen_commits(job)?);
        let to_remote = source.remote.is_some();
        if to_remote {
            let refreshed = job.cancel.run_until_cancelled(checkout.refresh(&source, &access)).await;
            let refreshed = refreshed.context("it was cancelled before it began")?;
            refreshed.context("nothing was published, and the commits are still in the clone")?;
        }
        Ok(match frozen {
            Some(approved) => checkout.restage(approved, to_remote).await?,
            None => checkout.stage(|line| self.run_git(checkout, line, &job.cancel), to_remote).await?,
        })
    }

    fn authorize(&self, state: &mut State, job: &Job, resolved: Resolved) -> Result<Admitted, Stop> {
        let mut subject = job.subject.clone();
        // Its message still leaves, so an empty commit must not slip between rules that have `paths`.
        let nothing = ["no file".to_owned()];
        let policy = state.policy.clone();
        let target = match (&resolved, &job.request.action) {
            (Resolved::File(_, path), Action::Fetch | Action::Compare { .. }) => {
                Target::Browse(path.as_str())
            }
            (Resolved::File(_, path), action) => {
                subject.target = Some(path.as_str().into());
                match action {
                    Action::Write { .. } => Target::Write(path.as_str()),
                    Action::Read { .. } => Target::Read(path.as_str()),
                    _ => Target::Browse(path.as_str()),
                }
            }
            (Resolved::Url(url), Action::Http(http)) => {
                Target::Http { method: &http.method, url, credential: http.credential.as_deref() }
            }
            (Resolved::Commits(_, staged), _) => {
                subject.target = Some(format!("{} to {}", staged.commit, staged.branch));
                let paths = if staged.paths.is_empty() { &nothing[..] } else { &staged.paths };
                Target::Publish(Publishing {
                    branch: &staged.branch,
                    paths,
                    has_unpushed: staged.unpushed > 0,
                })
            }
            (Resolved::SetUp(..), Action::SetUp { again: true }) => Target::Setup,
            (Resolved::Command(_) | Resolved::SetUp(..), _) => Target::Run,
            (_, Action::McpTools { server }) => Target::Mcp { server, tool: None },
            (_, Action::McpCall { server, tool, .. }) => Target::Mcp { server, tool: Some(tool) },
            _ => return Err(anyhow!("the action was resolved as another kind").into()),
        };
        let (asker, verdict) = state.judge(job, &subject, target)?;
        if let Resolved::Commits(..) = resolved {
            subject.credential = policy.workspace(&asker).and_then(|workspace| workspace.credential.clone());
        }
        subject.rule = Some(verdict.rule.clone());
        subject.taint = Some(asker.taint.clone());
        subject.approval = self.approval(state, job, &subject, &asker, (target, &verdict), &resolved)?;
        if let Target::Mcp { server, .. } = target {
            // Before the call, since even its failure brings the server's words.
            subject.taint.get_or_insert_default().absorb(&verdict.taint);
            subject.credential =
                policy.settings().mcp.get(server).and_then(|server| server.credential.clone());
        }
        let links = job.grant.links().iter().map(|(id, _)| id.clone()).collect();
        state.record(&subject, Event::Used { sha256: job.digest, links })?;
        Ok(Admitted { resolved, policy, asker, effect: verdict.effect, subject })
    }
}

impl State {
    pub(super) fn task_of(&mut self, job: &Job) -> anyhow::Result<&mut Task> {
        self.memory.task(job.task())?.context("the device does not know this task")
    }

    pub(super) fn asker(&mut self, job: &Job) -> anyhow::Result<Asker> {
        let policy = self.policy.clone();
        let task = self.task_of(job)?;
        let mut taint = policy.least_taint(&task.mandate, task.workspace.as_deref());
        taint.absorb(&task.taint);
        Ok(Asker { mandate: task.mandate.clone(), taint, workspace: task.workspace.clone() })
    }

    /// It counts from now on, whatever becomes of the request. The request's next record holds it.
    fn absorb_taint(&mut self, job: &Job) -> anyhow::Result<()> {
        let task = self.task_of(job)?;
        let mut taint = task.taint.clone();
        taint.absorb(&job.request.taint);
        check_taint(&taint)?;
        task.taint = taint;
        task.end_releases_before(job.request.private_reads);
        Ok(())
    }

    /// Whether anybody has taken the job's authority away.
    pub(super) fn check_standing(&mut self, job: &Job) -> Result<(), Stop> {
        let stopped = self.memory.flags.stopped;
        let task = self.task_of(job)?;
        let revoked = |(id, _): &(String, _)| task.links.get(id).is_some_and(|link| link.revoked);
        let (rule, reason) = if stopped {
            ("stopped", "the device's owner has stopped it")
        } else if task.state == GrantState::Revoked || job.grant.links().iter().any(revoked) {
            ("grant", "the grant was revoked")
        } else if !task.is_open() || task.grant != job.grant.root().id {
            ("grant", "the grant ended when the task was closed")
        } else if task.cancelled.contains(&job.request.id) && !task.begun.contains_key(&job.request.id) {
            ("cancelled", "the request was cancelled")
        } else {
            return Ok(());
        };
        Err(self.deny(&job.subject, rule, reason, REPORT))
    }

    /// Records links that are new, and checks that all of them hold the right.
    pub(super) fn check_chain(&mut self, job: &Job) -> Result<(), Stop> {
        let (mut parent, mut limits) = (&job.grant.root().id, job.grant.root().limits.clone());
        for (id, link) in job.grant.links() {
            limits = limits.overlap(&link.limits);
            let task = self.task_of(job)?;
            if task.links.len() >= MAX_LINKS_KNOWN {
                return Err(self.deny(
                    &job.subject,
                    "budget",
                    "the grant has been narrowed too often",
                    REPORT,
                ));
            } else if !task.links.contains_key(id) {
                let subject = Subject {
                    grant: Some(id.clone()),
                    component: Some(link.component.clone()),
                    ..task.subject()
                };
                self.record(&subject, Event::Narrowed { parent: parent.clone(), limits: limits.clone() })?;
            }
            parent = id;
        }
        let right = job.request.action.right();
        if limits.rights.contains(&right) {
            return Ok(());
        }
        let (reason, instead) = match job.grant.root().limits.rights.contains(&right) {
            true => (format!("this tool was not given `{right}`"), "Use another tool.".into()),
            false => {
                let asker = self.asker(job)?;
                (format!("the task's grant does not hold `{right}`"), self.advice(job, &asker, right))
            }
        };
        Err(self.deny(&job.subject, "grant", &reason, &instead))
    }

    /// Gives any verdict but a denial.
    fn judge(&mut self, job: &Job, subject: &Subject, target: Target) -> Result<(Asker, Verdict), Stop> {
        self.check_standing(job)?;
        if job.cancel.is_cancelled() {
            return Err(self.deny(subject, "cancelled", "the request was ended before it began", REPORT));
        }
        let budget = job.grant.root().limits.budget.min(self.policy.settings().budgets.requests.into());
        let task = self.task_of(job)?;
        let is_spent = |(id, link): &(String, reeve_protocol::Link)| {
            task.links.get(id).is_none_or(|known| known.spent >= link.limits.budget)
        };
        if task.begun.len() as u64 >= budget {
            return Err(self.deny(
                subject,
                "budget",
                &format!("the task has made all of its {budget} requests"),
                REPORT,
            ));
        } else if job.grant.links().iter().any(is_spent) {
            return Err(self.deny(
                subject,
                "budget",
                "this tool has made all the requests that it was given",
                "Do less in one call.",
            ));
        }
        let asker = self.asker(job)?;
        let verdict = self.verdict(job, &asker, target)?;
        if verdict.effect == Effect::Deny {
            let instead = verdict.instead.unwrap_or_else(|| self.advice(job, &asker, target.right()));
            return Err(self.deny(subject, &verdict.rule, &verdict.reason, &instead));
        }
        Ok((asker, verdict))
    }

    /// The policy's, given what people have released for this task.
    pub(super) fn verdict(&mut self, job: &Job, asker: &Asker, target: Target) -> anyhow::Result<Verdict> {
        let destination = self.policy.destination(asker, target).map(|(destination, _)| destination);
        let released =
            self.task_of(job)?.released(&destination.unwrap_or_default(), job.request.private_reads);
        Ok(self.policy.judge_released(asker, target, released))
    }

    /// The rules for this right or, if it has none, for the rest of the grant.
    pub(super) fn advice(&self, job: &Job, asker: &Asker, right: Right) -> String {
        let held = &job.grant.root().limits.rights;
        let mut lines = self.policy.briefing(asker, &(held & &[right].into()));
        if lines.is_empty() {
            lines = self.policy.briefing(asker, held);
        }
        lines.truncate(MAX_ADVICE);
        format!("Keep to these rules, or report what you need and why. {}", lines.join(" "))
    }

    pub(super) fn deny_repeat(&mut self, job: &Job) -> Stop {
        self.deny(
            &job.subject,
            "request id",
            "this id was first used for another action",
            "Make the call afresh.",
        )
    }

    pub(super) fn deny(&mut self, subject: &Subject, rule: &str, reason: &str, instead: &str) -> Stop {
        let taint =
            subject.task.as_ref().and_then(|task| self.memory.tasks.get(task)).map(|task| task.taint.clone());
        let subject = Subject { rule: Some(rule.into()), taint, ..subject.clone() };
        super::note(self.record(&subject, Event::Denied { reason: reason.into() }));
        Outcome::Denied(Denial { rule: rule.into(), reason: reason.into(), instead: instead.into() }).into()
    }
}
