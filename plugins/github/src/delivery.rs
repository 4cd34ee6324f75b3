//! Posts comments and opens pull requests, each at most once.
//!
//! GitHub has no idempotency key, so every body starts with a hidden marker that names its message.

use crate::mentions::{defuse, defuse_plain};
use crate::payload::{Base, Id};
use crate::{Account, Address, api, thread};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reeve_sdk::channel::{Failure, Message};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::json;
use std::fmt::Display;

const MARKER: &str = "<!-- reeve:";
const TITLE_CHARS: usize = 256;
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

#[derive(Deserialize)]
struct Posted {
    #[serde(default)]
    html_url: String,
    user: Option<Id>,
    body: Option<String>,
}

#[derive(Deserialize)]
struct Proposal {
    branch: String,
    title: String,
    #[serde(default)]
    draft: bool,
}

#[derive(Deserialize)]
struct Pull {
    number: u64,
    html_url: String,
    state: String,
    body: Option<String>,
    head: Head,
    base: Base,
}

#[derive(Deserialize)]
struct Head {
    #[serde(rename = "ref")]
    branch: String,
}

pub fn reply(message: &Message, account: Option<Account>) -> Result<String, Failure> {
    let address: Address = read("address", &message.reply_to)?;
    let (repository, _) = locate(&address)?;
    let number = address
        .number
        .ok_or_else(|| refused("a commit outside any pull request has no thread to answer in"))?;
    if message.text.trim().is_empty() {
        return Err(refused("the comment is empty"));
    }
    let section = if address.review_thread.is_some() { "pulls" } else { "issues" };
    let comments = format!("{repository}/{section}/{number}/comments");
    if message.maybe_sent {
        let own = account.map_or_else(api::own_account, Ok)?.id;
        let since = address.since.map(|since| format!("&since={}", encode(&since))).unwrap_or_default();
        let is_ours = |comment: &Posted| {
            comment.user.as_ref().is_some_and(|user| user.id == own) && is_marked(&comment.body, message)
        };
        if let Some(comment) = api::find(format!("{comments}?per_page=100{since}"), is_ours)? {
            return Ok(comment.html_url);
        }
    }
    let path = match address.review_thread {
        Some(first) => format!("{comments}/{first}/replies"),
        None => comments,
    };
    // A 2xx means that it is posted, whatever else the answer says.
    let answer = api::call("POST", &path, json!({ "body": body(message) }).to_string().as_bytes())?;
    Ok(serde_json::from_slice::<Posted>(&answer.body).map(|posted| posted.html_url).unwrap_or_default())
}

pub fn pull_request(message: &Message) -> Result<String, Failure> {
    let address: Address = read("address", &message.reply_to)?;
    let Proposal { branch, title, draft } = read("data", &message.data)?;
    let (repository, owner) = locate(&address)?;
    let base = address.default_branch.as_ref().ok_or_else(|| refused("the event named no default branch"))?;
    let pulls = format!("{repository}/pulls");
    // One that an earlier attempt opened counts even if somebody has closed it since.
    let serves =
        |pull: &Pull| pull.head.branch == branch && (pull.state == "open" || is_marked(&pull.body, message));
    let pull = match api::find(
        format!("{pulls}?state=all&head={}", encode(&format!("{owner}:{branch}"))),
        serves,
    )? {
        Some(pull) => pull,
        None => {
            let title: String = defuse_plain(&title).chars().take(TITLE_CHARS).collect();
            api::post(
                &pulls,
                &json!({ "head": branch, "base": base, "title": title, "body": body(message), "draft": draft }),
            )?
        }
    };
    Ok(json!({ "thread": thread(pull.base.repo.id, pull.number), "url": pull.html_url }).to_string())
}

/// The marker comes first, where no unclosed code block can show it and no relayed text can stand.
fn body(message: &Message) -> String {
    format!("{}\n\n{}", marker(message), defuse(&message.text.replace(MARKER, "<!-- quoted reeve:")))
}

fn marker(message: &Message) -> String {
    format!("{MARKER}{} -->", encode(&message.id))
}

fn is_marked(body: &Option<String>, message: &Message) -> bool {
    body.as_ref().is_some_and(|body| body.starts_with(&marker(message)))
}

/// The repository's path in the API, and its owner.
fn locate(address: &Address) -> Result<(String, &str), Failure> {
    let is_name = |part: &str| !matches!(part, "" | "." | "..") && !part.contains('/');
    match address.repository.split_once('/') {
        Some((owner, name)) if is_name(owner) && is_name(name) => {
            Ok((format!("/repos/{}/{}", encode(owner), encode(name)), owner))
        }
        _ => Err(refused(format!("`{}` is not a repository's name", address.repository))),
    }
}

fn encode(text: &str) -> impl Display {
    utf8_percent_encode(text, RESERVED)
}

fn read<T: DeserializeOwned>(what: &str, json: &str) -> Result<T, Failure> {
    serde_json::from_str(json)
        .map_err(|error| refused(format!("the message's {what} cannot be read: {error}")))
}

fn refused(reason: impl Into<String>) -> Failure {
    Failure::Refused(reason.into())
}
