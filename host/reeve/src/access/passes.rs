//! Sign-in links, sign-ins and API tokens. The store keeps only the hash of each secret.

use super::{Viewer, confirmation, restored, roster};
use crate::{
    host::{Host, now, random_hex},
    keys,
};
use anyhow::Result;
use reeve_core::memory::DAY;
use reeve_protocol::{Digest, Millis};
use reeve_store::{Range, Txn};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const LINK_LASTS: Millis = 3600 * 1000;
pub const SIGN_IN_LASTS: Millis = 14 * DAY;
/// Of each kind, for one person.
const MOST: usize = 100;
/// The label of a sign-in that began with a link.
pub const BY_LINK: &str = "by link";
/// Set once somebody has used a link.
const EVER_SIGNED_IN: &str = "signed-in";

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "PassKind")]
pub enum Kind {
    Link,
    SignIn,
    Token,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Pass {
    pub id: String,
    hash: Digest,
    pub kind: Kind,
    pub person: String,
    pub label: String,
    pub created: Millis,
    pub expires: Millis,
    /// A token that was made with the host's own token or after a sign-in by link, and not through OIDC.
    #[serde(default)]
    by_host: bool,
}

impl Pass {
    fn rests_on_provider(&self, host: &Host) -> bool {
        confirmation::is_admitted_by_provider(host, &self.person)
            || self.kind == Kind::Token && !self.by_host && confirmation::has_account(host, &self.person)
    }
}

pub async fn all(host: &Host) -> Result<Vec<Pass>> {
    Ok(host.db.values(Range::below(&keys::folder(keys::pass), usize::MAX)).await?)
}

/// A pass with its secret, which is shown once. The error is for whoever asked.
type Issued = Result<(Pass, String), String>;

pub async fn issue(host: &Host, kind: Kind, person: &str, label: &str, lasts: Millis) -> Result<Issued> {
    store(host, kind, person, label, lasts, false).await
}

pub async fn issue_token(
    host: &Host,
    maker: &Viewer,
    person: &str,
    label: &str,
    lasts: Millis,
) -> Result<Issued> {
    let by_host = match &maker.pass {
        Some(id) => host.db.get::<Pass>(&keys::pass(id)).await?.is_some_and(|pass| pass.label == BY_LINK),
        None => true,
    };
    store(host, Kind::Token, person, label, lasts, by_host).await
}

async fn store(
    host: &Host,
    kind: Kind,
    person: &str,
    label: &str,
    lasts: Millis,
    by_host: bool,
) -> Result<Issued> {
    let secret = format!("reeve_{}{}", random_hex()?, random_hex()?);
    let (hash, created) = (Digest::of(&secret), now());
    let (person, label) = (person.to_owned(), label.into());
    let pass =
        Pass { id: hash.id("pas"), hash, kind, person, label, created, expires: created + lasts, by_host };
    let (mut ended, mut alike): (Vec<_>, Vec<_>) =
        all(host).await?.into_iter().partition(|other| other.expires <= created);
    alike.retain(|other| other.kind == kind && other.person == pass.person);
    if alike.len() >= MOST {
        if kind == Kind::Token {
            return Ok(Err(format!("One person has at most {MOST} tokens. Revoke one first.")));
        }
        ended.extend(alike.into_iter().min_by_key(|other| other.created));
    }
    transact!(host, |txn| {
        ended.iter().for_each(|other| txn.delete(&keys::pass(&other.id)));
        txn.put(&keys::pass(&pass.id), &pass);
    });
    Ok(Ok((pass, secret)))
}

async fn find(txn: &mut Txn<'_>, kind: Kind, secret: &str) -> Result<Option<Pass>> {
    let hash = Digest::of(secret);
    let pass = txn.get::<Pass>(&keys::pass(&hash.id("pas"))).await?;
    Ok(pass.filter(|pass| pass.hash == hash && pass.kind == kind && pass.expires > txn.now))
}

/// Their standing is that of the moment, whatever it was when the pass was made. The inner error says why a
/// valid pass does not work for now.
pub async fn holder(host: &Host, kind: Kind, secret: &str) -> Result<Option<Result<Viewer, &'static str>>> {
    let Some(pass) = find(&mut host.begin(), kind, secret).await? else { return Ok(None) };
    roster::refresh(host).await?;
    let Some(standing) = host.config.people.standing(&pass.person) else { return Ok(None) };
    if restored::pending(host).await?.is_some_and(|restored| restored.tokens.contains(&pass.id)) {
        return Ok(Some(Err(restored::WAITS)));
    } else if pass.rests_on_provider(host) && confirmation::has_lapsed(host, &pass.person).await? {
        return Ok(Some(Err(confirmation::LAPSED)));
    }
    Ok(Some(Ok(Viewer { name: pass.person, standing, pass: Some(pass.id) })))
}

/// Uses a link up, and says whose it was.
pub async fn redeem(host: &Host, code: &str) -> Result<Option<String>> {
    Ok(transact!(host, |txn| {
        let Some(link) = find(txn, Kind::Link, code).await? else { return Ok(None) };
        txn.delete(&keys::pass(&link.id));
        txn.put(EVER_SIGNED_IN, &true);
        Some(link.person)
    }))
}

/// The code is in the fragment, which browsers send to no server and link previews do not use up.
pub async fn link(host: &Host, person: &str) -> Result<(String, Millis)> {
    let (pass, code) = issue(host, Kind::Link, person, "", LINK_LASTS).await?.map_err(anyhow::Error::msg)?;
    Ok((format!("{}#code={code}", host.public_url()), pass.expires))
}

/// For the first owner, until somebody has used one.
pub async fn first_link(host: &Host) -> Result<Option<String>> {
    if host.db.get_bytes(EVER_SIGNED_IN).await?.is_some() {
        return Ok(None);
    }
    Ok(Some(link(host, &host.config.people.operator().name).await?.0))
}
