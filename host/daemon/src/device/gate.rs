//! The broker asks here before anything leaves the device: every request, redirect and tunnel.

use super::{
    Device, State,
    admission::{REPORT, Stop},
    blocking,
    jobs::Job,
};
use crate::{
    broker::{Ask, Gate, Permit},
    policy::{Asker, Credential, Effect, Policy, Target},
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
        url: Url,
        effect: Effect,
    },
    Command,
    /// The push has been admitted. Git may speak to this repository, and to nothing else.
    Push {
        policy: Arc<Policy>,
        remote: Url,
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

/// A query often holds a token, so the log holds none.
pub(super) fn without_query(url: &Url) -> String {
    format!("{}://{}", url.scheme(), &url[Position::BeforeHost..Position::AfterPath])
}

#[async_trait::async_trait]
impl Gate for JobGate {
    async fn judge(&self, ask: Ask<'_>) -> Result<Permit, String> {
        self.permit(ask).await.map_err(|Stop(outcome)| match *outcome {
            Outcome::Denied(denial) => {
                let _ = self.denial.set(denial.clone());
                denial.to_string()
            }
            Outcome::Failed(reason) => reason,
            _ => "the request cannot be made".into(),
        })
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

    async fn permit(&self, ask: Ask<'_>) -> Result<Permit, Stop> {
        let (target, method, url, credential) = match ask {
            Ask::Request { method, url, credential } => {
                (Target::Http { method, url, credential }, method, url, credential)
            }
            Ask::Tunnel { origin } => (Target::Tunnel(origin), "CONNECT", origin, None),
        };
        let subject = Subject {
            target: Some(format!("{method} {}", without_query(url))),
            credential: credential.map(|name| name.chars().take(64).collect()),
            ..self.job.subject.clone()
        };
        self.device.refresh();
        let (policy, private_addresses) = self.record(&mut self.device.state(), subject, target)?;
        self.device.syncer.sync().await?;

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
        Ok(blocking(read).await?)
    }

    /// Gives the policy that allowed it, and whether it may go to a private address.
    fn record(
        &self,
        state: &mut State,
        mut subject: Subject,
        target: Target,
    ) -> Result<(Arc<Policy>, bool), Stop> {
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
            Purpose::Push { policy, remote } if is_push(remote, target) => {
                state.record(&subject, Event::Sent)?;
                return Ok((policy.clone(), true));
            }
            Purpose::Push { .. } => {
                return Err(state.deny(
                    &subject,
                    "remote",
                    "a push goes only to the workspace's remote",
                    REPORT,
                ));
            }
            Purpose::Server { policy, url, private_addresses } => {
                if !matches!(target, Target::Http { url: asked, .. } if asked == url) {
                    return Err(state.deny(
                        &subject,
                        "server",
                        "a call goes only to its MCP server's URL",
                        REPORT,
                    ));
                }
                state.record(&subject, Event::Sent)?;
                return Ok((policy.clone(), *private_addresses));
            }
            Purpose::Fetch { asker, url, effect } => {
                // The broker may first ask about another reading of the same URL.
                let is_it = matches!(target, Target::Http { url: asked, .. } if asked == url);
                let spent = self.spent.fetch_or(is_it, Ordering::Relaxed);
                (asker.clone(), if spent { Effect::Allow } else { *effect })
            }
            Purpose::Command => (state.asker(&self.job)?, Effect::Allow),
        };
        let verdict = state.policy.judge(&asker, target);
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
        state.record(&subject, Event::Sent)?;
        Ok((state.policy.clone(), verdict.private_addresses))
    }
}

fn is_push(remote: &Url, target: Target) -> bool {
    let Target::Http { method, url, .. } = target else { return false };
    let rest = url.as_str().strip_prefix(remote.as_str().trim_end_matches('/'));
    matches!(
        (method, rest),
        ("GET", Some("/info/refs?service=git-receive-pack")) | ("POST", Some("/git-receive-pack"))
    )
}

/// Also gives the forms in which the secret travels. It is read each time, so a rotated one works at once.
fn header(credential: &Credential) -> Result<((String, SecretString), Vec<SecretString>)> {
    let secret = credential.secret.read(Path::new("/"))?;
    if let Some(user) = &credential.user {
        let pair = BASE64.encode(format!("{user}:{}", secret.expose_secret()).as_bytes());
        return Ok((("Authorization".into(), format!("Basic {pair}").into()), vec![secret, pair.into()]));
    }
    let (name, value) =
        credential.header.as_ref().and_then(|header| header.split_once(':')).context("it has no header")?;
    Ok(((name.into(), value.trim().replace("{secret}", secret.expose_secret()).into()), vec![secret]))
}
