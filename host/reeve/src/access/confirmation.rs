//! An identity provider does not tell the host when somebody leaves. So whatever rests on its word works only
//! while it keeps confirming the person: at a sign-in, or through the refresh token that it gave then.

use super::oidc;
use crate::{
    host::{Host, now},
    keys,
};
use anyhow::Result;
use reeve_core::derive_id;
use reeve_protocol::{Millis, visible};
use reeve_store::Range;
use serde::{Deserialize, Serialize};
use std::{sync::Arc, time::Duration};

const ASK_AFTER: Millis = 3600 * 1000;
const LOOK_EVERY: Duration = Duration::from_secs(600);
/// One host asks for all, since a refresh token may work only once.
const DUTY: &str = "oidc";
pub const LAPSED: &str = "The identity provider has not confirmed you in the last 12 hours. Sign in with it, and this works again.";

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Confirmation {
    pub person: String,
    pub subject: String,
    pub at: Millis,
    pub refresh_token: Option<String>,
}

pub fn key(person: &str) -> String {
    keys::confirmation(&derive_id("per", &[person]))
}

/// Their role comes from their groups alone.
pub fn is_admitted_by_provider(host: &Host, person: &str) -> bool {
    host.config.people.configured().all(|configured| configured != person)
}

pub fn has_account(host: &Host, person: &str) -> bool {
    host.config.oidc.is_some() && host.config.people.accounts_of(person).any(|(it, _)| it == oidc::CHANNEL)
}

pub async fn has_lapsed(host: &Host, person: &str) -> Result<bool> {
    let last: Option<Confirmation> = host.db.get(&key(person)).await?;
    Ok(last.is_none_or(|last| last.at + oidc::SIGN_IN_LASTS <= now()))
}

pub async fn keep_current(host: Arc<Host>) {
    let Some(settings) = &host.config.oidc else { return std::future::pending().await };
    loop {
        if host.cluster.prefers(DUTY)
            && let Err(error) = renew_all(&host, settings).await
        {
            tracing::warn!("cannot have the identity provider confirm people: {error:#}");
        }
        tokio::time::sleep(LOOK_EVERY).await;
    }
}

async fn renew_all(host: &Host, settings: &oidc::Settings) -> Result<()> {
    let all = Range::below(&keys::folder(keys::confirmation), usize::MAX);
    for (key, old) in host.db.scan::<Confirmation>(all).await? {
        let mut new = old.clone();
        let has_left = || host.config.people.standing(&old.person).is_none();
        if !has_left()
            && old.at + ASK_AFTER <= now()
            && let Err(error) = settings.renew(host, &mut new).await
        {
            let (person, why) = (visible(&old.person), visible(&format!("{error:#}")));
            tracing::warn!("the identity provider did not confirm {person}: {why}");
        }
        if has_left() || new != old {
            transact!(host, |txn| match txn.get::<Confirmation>(&key).await? {
                // They have signed in meanwhile.
                stored if stored.as_ref() != Some(&old) => {}
                _ if has_left() => txn.delete(&key),
                _ => txn.put(&key, &new),
            });
        }
    }
    Ok(())
}
