//! Who reads a private repository without belonging to its organisation.

use crate::address::{encode, repository_path};
use crate::payload::{Repository, User};
use crate::{api::Api, refusals::reason};
use reeve_sdk::{Audience, Event, channel::Failure};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::collections::{BTreeMap, BTreeSet};

const FRESH_FOR_MS: u64 = 10 * 60_000;
const MOST_REPOSITORIES: usize = 500;
/// More than this many are not listed in each event.
const MOST_NAMED: usize = 100;

/// By repository.
#[derive(Default, Serialize, Deserialize)]
pub struct Collaborators(BTreeMap<u64, Known>);

#[derive(Serialize, Deserialize)]
struct Known {
    /// Their ids. None if the service has never told.
    outside: Option<BTreeSet<String>>,
    asked_at: u64,
}

impl Collaborators {
    /// Sets `outside` in the events' data. Returns whether it asked the service, and so has changed.
    pub fn mark(&mut self, api: &Api, events: &mut [Event], now: u64) -> bool {
        let may_have_any = |repository: &Repository| {
            repository.audience() == Audience::Team
                && (api.account.is_on_gitea || repository.owner_kind() == "Organization")
        };
        let mut has_asked = false;
        for repository in api.sources().into_iter().filter(may_have_any) {
            for event in events.iter_mut().filter(|event| event.group == repository.full_name) {
                has_asked |= self.refresh(api, &repository, now);
                if let Some(outside) = self.0.get(&repository.id).and_then(|known| known.outside.as_ref()) {
                    mark(event, outside);
                }
            }
        }
        has_asked
    }

    /// The last answer serves while the service gives no new one.
    fn refresh(&mut self, api: &Api, repository: &Repository, now: u64) -> bool {
        if self.0.get(&repository.id).is_some_and(|known| now < known.asked_at + FRESH_FOR_MS) {
            return false;
        }
        let earlier = self.0.remove(&repository.id);
        let outside = match (ask(api, repository), earlier) {
            (Ok(outside), _) => Some(outside),
            (Err(_), Some(earlier)) => earlier.outside,
            (Err(failure), None) => {
                let name = &repository.full_name;
                api.skip(format!("the outside collaborators of {name} are unknown: {}", reason(&failure)));
                None
            }
        };
        if self.0.len() >= MOST_REPOSITORIES
            && let Some(oldest) = self.0.iter().min_by_key(|(_, known)| known.asked_at).map(|(id, _)| *id)
        {
            self.0.remove(&oldest);
        }
        self.0.insert(repository.id, Known { outside, asked_at: now });
        true
    }
}

fn ask(api: &Api, repository: &Repository) -> Result<BTreeSet<String>, Failure> {
    let path = format!("{}/collaborators", repository_path(&repository.full_name)?);
    let people = |path: &str| -> Result<BTreeSet<String>, Failure> {
        let authors = api.list::<User>(path)?.into_iter().map(|user| user.author(Some(&api.account)));
        Ok(authors.filter(|author| author.human).map(|author| author.id).collect())
    };
    if !api.account.is_on_gitea {
        return people(&format!("{path}?affiliation=outside"));
    }
    let members =
        format!("/orgs/{}/members", encode(repository.full_name.split('/').next().unwrap_or_default()));
    // Gitea shows private memberships only to members.
    match api.get_once(&format!("{members}/{}", encode(&api.account.login)))?.status {
        204 => Ok(&people(&path)? - &people(&members)?),
        _ => Err(Failure::Refused(
            "Reeve's account must belong to the organisation that owns it, and its token needs `read:organization`"
                .into(),
        )),
    }
}

fn mark(event: &mut Event, outside: &BTreeSet<String>) {
    let Ok(Value::Object(mut data)) = serde_json::from_str(&event.data) else { return };
    data.remove("outside");
    if outside.len() == 1 && outside.contains(&event.author.id) {
        data.insert("outside".into(), "author".into());
    } else if !outside.is_empty() {
        data.insert("outside".into(), "shared".into());
        data.extend((outside.len() <= MOST_NAMED).then(|| ("outside_readers".into(), json!(outside))));
    }
    event.data = Value::Object(data).to_string();
}
