//! What has happened on one issue or pull request.

use super::{backlog, ci::Watched};
use crate::address::{encode, repository_path};
use crate::payload::{Comment, Issue, Repository, or_ghost};
use crate::{api::Api, conversation::Conversation, editors, reviews::Reviews, timeline};
use jiff::Timestamp;
use reeve_sdk::{Event, channel::Failure};
use serde::{Deserialize, Serialize};
use std::fmt;

#[derive(Serialize, Deserialize)]
pub struct Changed {
    pub number: u64,
    pub is_pull: bool,
    pub since: Timestamp,
}

/// The older of two covers the newer.
impl PartialEq for Changed {
    fn eq(&self, other: &Self) -> bool {
        self.number == other.number
    }
}

impl fmt::Display for Changed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "#{}", self.number)
    }
}

pub fn read(
    api: &Api,
    repository: &Repository,
    changed: &Changed,
    watched: &mut Watched,
) -> Result<Vec<Event>, Failure> {
    let &Changed { number, is_pull, since } = changed;
    let path = repository_path(&repository.full_name)?;
    let issue: Issue = api.get(&format!("{path}/{}/{number}", if is_pull { "pulls" } else { "issues" }))?;
    let comments: Vec<Comment> =
        api.list(&format!("{path}/issues/{number}/comments?since={}", encode(&since.to_string())))?;
    let moments = timeline::read(api, &path, number)?;
    let reviews = if is_pull { Reviews::read(api, &path, number, &moments)? } else { Reviews::default() };
    if is_pull && or_ghost(&issue.user).is(Some(&api.account)) {
        watched.follow(&issue, since);
    }

    let conversation = Conversation { repository, issue: &issue, account: Some(&api.account) };
    let acts = moments.iter().filter_map(|moment| {
        Some(conversation.acted(moment.act(&api.account)?, moment.actor(), Some(moment.created_at)))
    });
    let closer = moments.iter().rfind(|moment| moment.is_closing()).filter(|_| !issue.is_open());
    let mut opened = conversation.found_opened();
    if moments.iter().any(|moment| moment.is_renaming() && moment.actor().id != opened.author.id) {
        opened.data["unverified"] = true.into();
    }
    let all = [opened]
        .into_iter()
        .chain(comments.iter().map(|comment| conversation.found(comment, comment.created_at)))
        .chain(reviews.happenings(&conversation))
        .chain(acts)
        .chain(closer.map(|moment| conversation.closed(moment.actor())));

    let mut new: Vec<_> = all.filter(|happening| happening.time.is_none_or(|time| time >= since)).collect();
    editors::verify(api, &issue, &mut new)?;

    let (mut events, mut bytes) = (Vec::new(), 0);
    for happening in new {
        let (time, event) = (happening.time, conversation.event(happening));
        if time.is_none() {
            api.skip(format!("{} has no time", event.key));
            continue;
        }
        bytes += backlog::size(&event);
        if bytes > backlog::MOST_BYTES {
            let limit = backlog::MOST_BYTES >> 20;
            api.skip(format!("{}#{number}: all beyond {limit} MiB since {since}", repository.full_name));
            break;
        }
        events.push((time, event));
    }
    events.sort_by_key(|(time, _)| *time);
    Ok(events.into_iter().map(|(_, event)| event).collect())
}
