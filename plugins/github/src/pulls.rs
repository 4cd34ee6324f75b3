//! Opens a pull request, at most once.

use crate::address::{Address, encode, read, repository_path, thread};
use crate::api::{Api, List, parse};
use crate::delivery::{body, is_marked};
use crate::payload::{Issue, or_empty};
use crate::{mentions::defuse_plain, refusals::unreadable};
use reeve_sdk::channel::{Failure, Message};
use serde::Deserialize;
use serde_json::json;

const TITLE_CHARS: usize = 255;
/// Gitea cannot list by branch, so the newest pull requests are searched.
const MOST_PAGES: usize = 4;

#[derive(Deserialize)]
struct Proposal {
    branch: String,
    title: String,
    #[serde(default)]
    draft: bool,
}

pub fn open(api: &Api, message: &Message) -> Result<String, Failure> {
    let address: Address = read("address", &message.reply_to)?;
    let Proposal { branch, title, draft } = read("data", &message.data)?;
    let path = format!("{}/pulls", repository_path(&address.repository)?);
    let base = address.default_branch.ok_or(Failure::Refused("the event named no default branch".into()))?;
    let owner = address.repository.split('/').next().unwrap_or_default();
    let listed = format!("{path}?state=all&head={}", encode(&format!("{owner}:{branch}")));
    // One that an earlier attempt opened counts even if somebody has closed it since.
    let serves =
        |pull: &Issue| is_from(pull, &branch) && (pull.is_open() || is_marked(or_empty(&pull.body), message));
    let mut pages = 0;
    let known = api.reader().list(List { path: &listed, ..List::default() }, |page| {
        pages += 1;
        pages == MOST_PAGES || page.iter().any(serves)
    })?;
    let pull = match known.items.into_iter().find(serves) {
        Some(pull) => pull,
        None => {
            // Gitea knows a draft by its title.
            let prefix = if draft && api.account.is_on_gitea { "WIP: " } else { "" };
            let title: String =
                prefix.chars().chain(defuse_plain(&title).chars()).take(TITLE_CHARS).collect();
            let pull = json!({ "head": branch, "base": base, "title": title, "body": body(message), "draft": draft });
            parse(&api.post(&path, &pull)?)?
        }
    };
    let repository = pull.base_repository().ok_or_else(|| unreadable("the pull request has no base"))?;
    Ok(json!({ "thread": thread(repository, pull.number), "url": or_empty(&pull.html_url) }).to_string())
}

/// A stranger's fork can have a branch of the same name.
fn is_from(pull: &Issue, branch: &str) -> bool {
    let sides = pull.head.as_ref().zip(pull.base.as_ref());
    sides.is_some_and(|(head, base)| or_empty(&head.name) == branch && head.repo == base.repo)
}
