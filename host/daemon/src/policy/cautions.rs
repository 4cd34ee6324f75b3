//! The confirmations that every policy has, unless a permitting rule names the very taint.

use super::{Asker, Effect, Policy, Publishing, Rule, Source, Target, Verdict, Visibility};
use reeve_protocol::{Audience, Role};

impl Policy {
    pub(super) fn cautions(
        &self,
        asker: &Asker,
        target: Target,
        permits: &[&Rule],
        released: &[Source],
    ) -> Vec<Verdict> {
        let mut cautions = Vec::new();
        let mut caution = |rule, reason| cautions.push(Verdict::new(Effect::Confirm, rule, reason));
        match self.as_request(target) {
            Target::Http { credential: Some(_), .. }
                if asker.taint.least_trusted == Role::Outsider
                    && !permits.iter().any(|rule| rule.taint.is_some()) =>
            {
                caution(
                    "default for outsiders' text",
                    "the task has read an outsider's text, so a person must confirm its use of a credential",
                );
            }
            Target::Publish(Publishing { paths, has_unpushed, .. }) => {
                if has_unpushed {
                    caution(
                        "default for unpushed commits",
                        "a person must confirm commits that the task did not make and the server does not have",
                    );
                }
                let workspace = self.workspace(asker);
                if workspace
                    .is_some_and(|workspace| paths.iter().any(|path| workspace.protected.loosely(path)))
                {
                    caution(
                        "default for protected paths",
                        "a person must confirm a change to a protected path",
                    );
                }
            }
            _ => {}
        }
        let named = permits.iter().flat_map(|rule| rule.sources.iter().flatten()).chain(released);
        let mut unnamed =
            asker.taint.sources.iter().filter(|source| !named.clone().any(|name| name.includes(source)));
        if self
            .destination(asker, target)
            .is_some_and(|(_, audience)| unnamed.any(|source| !audience.may_see(source)))
        {
            caution(
                "default for wider audiences",
                "the task has read data meant for fewer people than would see this, so a person must confirm",
            );
        }
        cautions
    }

    /// Where an action sends data off the device, and who can read it there.
    pub fn destination(&self, asker: &Asker, target: Target) -> Option<(String, Audience)> {
        match self.as_request(target) {
            Target::Http { method, url, credential } => {
                let credential = credential.and_then(|name| self.settings.credentials.get(name));
                let is_posted = credential.is_some_and(|known| known.visibility == Visibility::Public)
                    && !matches!(method, "GET" | "HEAD");
                // The owner has opened the origin to the team's work. Any path, query or header can carry more.
                Some((
                    url.origin().ascii_serialization(),
                    if is_posted { Audience::Public } else { Audience::Team },
                ))
            }
            Target::Tunnel(url) => Some((url.origin().ascii_serialization(), Audience::Team)),
            Target::Setup => {
                let setup = self.workspace(asker)?.setup.as_ref()?;
                (!setup.reach().is_empty()).then(|| ("the set-up's origins".into(), Audience::Team))
            }
            Target::Publish(_) => {
                let workspace = self.workspace(asker)?;
                Some((workspace.remote.as_ref()?.to_string(), workspace.audience(&asker.taint)))
            }
            _ => None,
        }
    }

    /// A tool may do whatever a POST with its server's credential could.
    fn as_request<'a>(&'a self, target: Target<'a>) -> Target<'a> {
        let Target::Mcp { server, .. } = target else { return target };
        let posted = self.settings.mcp.get(server).and_then(|server| {
            Some(Target::Http {
                method: "POST",
                url: server.url.as_ref()?,
                credential: server.credential.as_deref(),
            })
        });
        posted.unwrap_or(target)
    }
}
