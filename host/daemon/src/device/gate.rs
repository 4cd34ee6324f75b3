//! The broker asks here before anything leaves the device: every request, redirect and tunnel.

use super::{
    Device, State,
    admission::{REPORT, Stop},
    blocking,
    jobs::Job,
};
use crate::{
    broker::{Ask, Gate, Permit},
    policy::{Asker, Credential, Effect, Policy, SetupAccess, Target},
};
use anyhow::{Context, Result};
use data_encoding::BASE64;
use reeve_protocol::{Denial, Event, Outcome, Right, Subject};
use secrecy::{ExposeSecret, SecretString};
use std::{
    path::Path,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, Ordering},
    },
};
use url::{Position, Url};

pub(super) enum Purpose {
    /// The first request has been admitted, with this effect. The model sees nothing between
    /// redirects, so all are judged by the taint that the task began with.
    Fetch {
        asker: Asker,
        effect: Effect,
    },
    Command,
    /// It may reach what the workspace's `setup` names, and the replies taint nothing.
    SetUp {
        access: SetupAccess,
        again: bool,
    },
    /// The call has been admitted. It may speak to this URL, and to nothing else.
    Server {
        policy: Arc<Policy>,
        url: Url,
        private_addresses: bool,
    },
}

pub(super) struct JobGate {
    device: Arc<Device>,
    job: Arc<Job>,
    purpose: Purpose,
    /// Whether the admitted request has left.
    spent: AtomicBool,
    denial: OnceLock<Denial>,
}

/// A request that may leave.
struct Allowed {
    policy: Arc<Policy>,
    private_addresses: bool,
    /// For its record.
    subject: Subject,
}

/// A query often holds a token, so the log holds none.
pub(super) fn without_query(url: &Url) -> String {
    format!("{}://{}", url.scheme(), &url[Position::BeforeHost..Position::AfterPath])
}

/// The method, the URL and the credential's name.
pub(super) fn parts(ask: Ask<'_>) -> (&str, &Url, Option<&str>) {
    match ask {
        Ask::Request { method, url, credential } => (method, url, credential),
        Ask::Tunnel { origin } => ("CONNECT", origin, None),
    }
}

pub(super) fn subject_of(ask: Option<Ask>, action: &Subject) -> Subject {
    let Some((method, url, credential)) = ask.map(parts) else { return action.clone() };
    Subject {
        target: Some(format!("{method} {}", without_query(url))),
        credential: credential.map(|name| name.chars().take(64).collect()),
        ..action.clone()
    }
}

#[async_trait::async_trait]
impl Gate for JobGate {
    async fn judge(&self, ask: Ask<'_>) -> Result<Permit, String> {
        self.device.refresh();
        let allowed = self.allow(&mut self.device.state(), ask).map_err(|stop| self.explain(stop))?;
        permit(allowed.policy, ask, allowed.private_addresses).await
    }

    async fn sending(&self, ask: Ask<'_>) -> Result<(), String> {
        {
            // It is judged again, so that nothing comes between the verdict and the record.
            let mut state = self.device.state();
            let allowed = self.allow(&mut state, ask).map_err(|stop| self.explain(stop))?;
            state.record(&allowed.subject, Event::Sent).map_err(|error| format!("{error:#}"))?;
            self.spent.store(true, Ordering::Relaxed);
        }
        self.device.syncer.sync().await.map_err(|error| format!("{error:#}"))
    }

    fn refused(&self, ask: Option<Ask<'_>>, cause: &str) {
        let instead = "Change the request, or report this.";
        let stop = self.device.state().deny(&subject_of(ask, &self.job.subject), "broker", cause, instead);
        self.explain(stop);
    }
}

impl JobGate {
    pub fn new(device: &Arc<Device>, job: &Arc<Job>, purpose: Purpose) -> Self {
        Self {
            device: device.clone(),
            job: job.clone(),
            purpose,
            spent: false.into(),
            denial: OnceLock::new(),
        }
    }

    /// The first that it gave.
    pub fn into_denial(self) -> Option<Denial> {
        self.denial.into_inner()
    }

    fn explain(&self, stop: Stop) -> String {
        if let Outcome::Denied(denial) = &*stop.0 {
            let _ = self.denial.set(denial.clone());
        }
        stop.to_string()
    }

    fn allow(&self, state: &mut State, ask: Ask<'_>) -> Result<Allowed, Stop> {
        let target = match ask {
            Ask::Request { method, url, credential } => Target::Http { method, url, credential },
            Ask::Tunnel { origin } => Target::Tunnel(origin),
        };
        let mut subject = subject_of(Some(ask), &self.job.subject);
        state.check_standing(&self.job)?;
        let budget = state.policy.settings().budgets.http;
        if state.task_of(&self.job)?.sent >= budget.into() {
            return Err(state.deny(
                &subject,
                "budget",
                &format!("the task has made all of its {budget} HTTP requests"),
                REPORT,
            ));
        }
        let (asker, admitted) = match &self.purpose {
            Purpose::Server { policy, url, private_addresses } => {
                if !matches!(target, Target::Http { url: asked, .. } if asked == url) {
                    return Err(state.deny(
                        &subject,
                        "server",
                        "a call goes only to its MCP server's URL",
                        REPORT,
                    ));
                }
                return Ok(Allowed {
                    policy: policy.clone(),
                    private_addresses: *private_addresses,
                    subject,
                });
            }
            Purpose::Fetch { asker, effect } => {
                (asker.clone(), if self.spent.load(Ordering::Relaxed) { Effect::Allow } else { *effect })
            }
            Purpose::SetUp { access, again } => {
                let (asker, policy) = (state.asker(&self.job)?, state.policy.clone());
                return match policy.judge_setup(asker, *access, *again, target) {
                    Ok(private_addresses) => Ok(Allowed { policy, private_addresses, subject }),
                    Err((rule, reason)) => Err(state.deny(&subject, &rule, &reason, REPORT)),
                };
            }
            Purpose::Command => (state.asker(&self.job)?, Effect::Allow),
        };
        let verdict = state.verdict(&self.job, &asker, target)?;
        let reason = format!("{}: {}", subject.target.as_deref().unwrap_or_default(), verdict.reason);
        if verdict.effect == Effect::Deny {
            let instead = verdict.instead.unwrap_or_else(|| state.advice(&self.job, &asker, Right::Http));
            return Err(state.deny(&subject, &verdict.rule, &reason, &instead));
        } else if verdict.effect > admitted {
            return Err(state.deny(
                &subject,
                &verdict.rule,
                &reason,
                "Make that very request with the `http` tool, which can ask for approval.",
            ));
        }
        let mut taint = state.task_of(&self.job)?.taint.clone();
        taint.absorb(&verdict.taint);
        (subject.rule, subject.taint) = (Some(verdict.rule), Some(taint));
        Ok(Allowed { policy: state.policy.clone(), private_addresses: verdict.private_addresses, subject })
    }
}

/// Reads the secrets for a request that has been allowed.
pub(super) async fn permit(
    policy: Arc<Policy>,
    ask: Ask<'_>,
    private_addresses: bool,
) -> Result<Permit, String> {
    let (_, url, credential) = parts(ask);
    let (url, used) = (url.clone(), credential.map(str::to_owned));
    let read = move || {
        let mut permit = Permit { private_addresses, ..Permit::default() };
        // A server can repeat any secret that it was ever sent, in answer to any request.
        for (name, credential) in
            policy.settings().credentials.iter().filter(|(_, known)| known.origin.holds(&url))
        {
            let is_used = used.as_ref() == Some(name);
            match header(credential) {
                Ok((header, secrets)) => {
                    permit.scrub.extend(secrets);
                    permit.header = permit.header.or(is_used.then_some(header));
                }
                Err(error) if is_used => return Err(error),
                Err(_) => {}
            }
        }
        Ok(permit)
    };
    blocking(read).await.map_err(|error| format!("{error:#}"))
}

/// Also gives the forms in which the secret travels. It is read each time, so a rotated one works at once.
pub fn header(credential: &Credential) -> Result<((String, SecretString), Vec<SecretString>)> {
    let secret = credential.secret.read(Path::new("/"))?;
    if let Some(user) = &credential.user {
        let pair = BASE64.encode(format!("{user}:{}", secret.expose_secret()).as_bytes());
        return Ok((("Authorization".into(), format!("Basic {pair}").into()), vec![secret, pair.into()]));
    }
    let (name, value) =
        credential.header.as_ref().and_then(|header| header.split_once(':')).context("it has no header")?;
    Ok(((name.into(), value.trim().replace("{secret}", secret.expose_secret()).into()), vec![secret]))
}
