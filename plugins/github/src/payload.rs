//! The few parts of a webhook's body that are used. They borrow from it, and the rest is skipped.

use crate::{Account, Address};
use reeve_sdk::{Audience, Author};
use serde::{Deserialize, Serialize};
use std::{borrow::Cow, fmt, ops::Deref};

/// Stands in for every deleted account.
static GHOST: User = User { id: 10137, login: Text(Cow::Borrowed("ghost")), kind: None };

/// Serde borrows a `Cow` only where it is a field itself, and not inside an `Option`.
#[derive(Serialize, Deserialize)]
pub struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
pub struct Payload<'a> {
    pub action: Option<Text<'a>>,
    pub repository: Option<Repository<'a>>,
    pub sender: Option<User<'a>>,
    pub issue: Option<Issue<'a>>,
    pub pull_request: Option<Issue<'a>>,
    pub comment: Option<Comment<'a>>,
    pub review: Option<Comment<'a>>,
    pub changes: Option<Changes<'a>>,
    pub assignee: Option<User<'a>>,
    pub requested_reviewer: Option<User<'a>>,
    pub check_run: Option<Check<'a>>,
    pub check_suite: Option<Check<'a>>,
    pub workflow_run: Option<Check<'a>>,
}

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
pub struct Repository<'a> {
    pub id: u64,
    pub full_name: Text<'a>,
    private: bool,
    default_branch: Option<Text<'a>>,
}

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
pub struct User<'a> {
    pub id: u64,
    pub login: Text<'a>,
    #[serde(rename = "type")]
    kind: Option<Text<'a>>,
}

/// Or a pull request.
#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
pub struct Issue<'a> {
    pub number: u64,
    pub title: Option<Text<'a>>,
    pub body: Option<Text<'a>>,
    pub user: Option<User<'a>>,
    pub html_url: Option<Text<'a>>,
    pub created_at: Option<Text<'a>>,
    pub updated_at: Option<Text<'a>>,
    pub merged: Option<bool>,
}

/// Or a review.
#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
pub struct Comment<'a> {
    pub id: u64,
    pub body: Option<Text<'a>>,
    pub user: Option<User<'a>>,
    pub created_at: Option<Text<'a>>,
    pub updated_at: Option<Text<'a>>,
    pub submitted_at: Option<Text<'a>>,
    pub state: Option<Text<'a>>,
    pub in_reply_to_id: Option<u64>,
    pub path: Option<Text<'a>>,
    pub line: Option<u64>,
    pub diff_hunk: Option<Text<'a>>,
}

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
pub struct Changes<'a> {
    pub title: Option<Change<'a>>,
    pub body: Option<Change<'a>>,
}

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
pub struct Change<'a> {
    pub from: Option<Text<'a>>,
}

/// A check run, a check suite or a workflow run.
#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
pub struct Check<'a> {
    pub id: u64,
    pub head_sha: Text<'a>,
    pub name: Option<Text<'a>>,
    pub app: Option<App<'a>>,
    pub conclusion: Option<Text<'a>>,
    pub html_url: Option<Text<'a>>,
    pub completed_at: Option<Text<'a>>,
    pub updated_at: Option<Text<'a>>,
    pub output: Option<CheckOutput<'a>>,
    pub pull_requests: Option<Vec<Option<CheckedPull>>>,
}

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
pub struct App<'a> {
    pub name: Option<Text<'a>>,
}

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
pub struct CheckOutput<'a> {
    pub title: Option<Text<'a>>,
    pub summary: Option<Text<'a>>,
}

#[derive(Deserialize)]
pub struct CheckedPull {
    pub number: u64,
    pub base: Option<Base>,
}

#[derive(Deserialize)]
pub struct Base {
    pub repo: Id,
}

#[derive(Deserialize)]
pub struct Id {
    pub id: u64,
}

impl Deref for Text<'_> {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Text<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self)
    }
}

pub fn or_empty<'a>(text: &'a Option<Text>) -> &'a str {
    text.as_deref().unwrap_or_default()
}

pub fn or_ghost<'a>(user: &'a Option<User<'a>>) -> &'a User<'a> {
    user.as_ref().unwrap_or(&GHOST)
}

/// The parts that are not empty, with blank lines between them.
pub fn paragraphs(parts: &[&str]) -> String {
    parts.iter().copied().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n")
}

impl User<'_> {
    pub fn is_human(&self) -> bool {
        self.kind.as_deref() == Some("User") && self.id != GHOST.id
    }

    pub fn is(&self, account: Option<&Account>) -> bool {
        account.is_some_and(|account| account.id == self.id)
    }

    pub fn author(&self, own_account: Option<&Account>) -> Author {
        let own = self.is(own_account);
        Author { id: self.id.to_string(), name: self.login.to_string(), human: self.is_human() && !own, own }
    }
}

impl Repository<'_> {
    pub fn audience(&self) -> Audience {
        if self.private { Audience::Team } else { Audience::Public }
    }

    pub fn address(&self, number: Option<u64>) -> Address {
        Address {
            repository: self.full_name.to_string(),
            default_branch: self.default_branch.as_deref().map(Into::into),
            number,
            review_thread: None,
            since: None,
        }
    }
}
