//! A set-up's way to the network. It notes what was reached and what was refused, for the set-up's report.

use crate::{
    broker::{Ask, Gate, Permit, Routes, is_public},
    device::{
        admission::REPORT,
        gate::{JobGate, parts},
    },
    policy::{Policy, Setup, SetupAccess},
};
use std::{
    collections::BTreeSet,
    net::IpAddr,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};
use url::{Host, Url};

const MAX_REFUSALS: usize = 10;
const MAX_REACHED: usize = 200;

pub(super) struct SetupGate {
    pub gate: JobGate,
    pub policy: Arc<Policy>,
    pub workspace: String,
    pub access: SetupAccess,
    pub traffic: Mutex<Traffic>,
}

#[derive(Clone, Debug, Default)]
pub struct Traffic {
    /// Origins.
    pub reached: BTreeSet<String>,
    /// Each is an origin and a cause.
    pub refused: BTreeSet<String>,
}

pub(super) fn routes(policy: &Policy, setup: &Setup) -> Routes {
    let origin =
        |name: &String| Some((name.clone(), policy.settings().credentials.get(name)?.origin.0.clone()));
    let loopback = setup.literal_origins().filter(|origin| origin.is_loopback());
    Routes {
        credentials: setup.credentials.iter().filter_map(origin).collect(),
        loopback: loopback.map(|origin| origin.0.clone()).collect(),
    }
}

#[async_trait::async_trait]
impl Gate for SetupGate {
    async fn judge(&self, ask: Ask<'_>) -> Result<Permit, String> {
        let (_, url, _) = parts(ask);
        let mut permit = self.gate.judge(ask).await.inspect_err(|denial| self.note_refusal(url, denial))?;
        // Only now, since looking a name up already tells somebody about it.
        let addresses = addresses_of(url).await;
        let is_named = self.policy.setup(&self.workspace).is_some_and(|setup| setup.names(url));
        let is_barred = self.access == SetupAccess::Trial && !is_named && addresses.iter().any(is_local);
        let is_private = addresses.iter().any(|address| !is_public(*address));
        // A public origin goes through the proxy, if there is one.
        permit.private_addresses &= is_private && !is_barred;
        if is_private && !permit.private_addresses {
            self.refused(Some(ask), self.why_not_private());
            return Err(self.why_not_private().into());
        }
        Ok(permit)
    }

    async fn sending(&self, ask: Ask<'_>) -> Result<(), String> {
        let (_, url, _) = parts(ask);
        self.gate.sending(ask).await.inspect_err(|denial| self.note_refusal(url, denial))?;
        let reached = &mut self.traffic().reached;
        reached.extend((reached.len() < MAX_REACHED).then(|| url.origin().ascii_serialization()));
        Ok(())
    }

    fn refused(&self, ask: Option<Ask<'_>>, cause: &str) {
        self.gate.refused(ask, cause);
        ask.into_iter().for_each(|ask| self.note_refusal(parts(ask).1, cause));
    }
}

impl SetupGate {
    pub fn traffic(&self) -> MutexGuard<'_, Traffic> {
        self.traffic.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn why_not_private(&self) -> &'static str {
        match self.access {
            SetupAccess::Full => {
                "it is at a private address, and the set-up lacks `private_addresses = true`"
            }
            SetupAccess::Public => {
                "it is at a private address, which code from outside the team's branches reaches only with the right `setup`"
            }
            SetupAccess::Trial => "it is at a private address, and none of your tools or lock files names it",
        }
    }

    fn note_refusal(&self, url: &Url, cause: &str) {
        // A denial ends in advice for a model that has made the request itself.
        let cause = cause.trim_end_matches(REPORT).trim_end_matches([' ', '.']);
        let cause = cause.split_once("): ").map_or(cause, |(_rule, reason)| reason);
        let refused = &mut self.traffic().refused;
        if refused.len() < MAX_REFUSALS {
            refused.insert(format!("{}: {cause}.", url.origin().ascii_serialization()));
        }
    }
}

async fn addresses_of(url: &Url) -> Vec<IpAddr> {
    match url.host() {
        Some(Host::Ipv4(address)) => vec![address.into()],
        Some(Host::Ipv6(address)) => vec![address.into()],
        Some(Host::Domain(name)) => {
            tokio::net::lookup_host((name, 0)).await.into_iter().flatten().map(|it| it.ip()).collect()
        }
        None => Vec::new(),
    }
}

/// This machine itself, or a service of its cloud.
fn is_local(address: &IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => address.is_loopback() || address.is_unspecified() || address.is_link_local(),
        IpAddr::V6(address) => {
            address.is_loopback() || address.is_unspecified() || address.is_unicast_link_local()
        }
    }
}
