//! Webhook bodies with the fields that matter, in GitHub's shape.

use jiff::Timestamp;
use serde_json::{Value, json};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct User {
    pub id: u64,
    /// One that ends in `[bot]` is an App.
    pub login: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Repository {
    pub id: u64,
    /// `owner/name`
    pub name: String,
    pub private: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Comment {
    pub id: u64,
    /// `owner/name`
    pub repository: String,
    pub number: u64,
    pub author: User,
    pub body: String,
    /// For a review comment, the id of its thread's first comment, which may be its own.
    pub review_thread: Option<u64>,
    pub created: Timestamp,
}

/// Change `body` freely before delivering it.
#[derive(Clone, Debug, PartialEq)]
pub struct Webhook {
    /// The `X-GitHub-Event` header.
    pub event: String,
    pub body: Value,
}

impl User {
    pub fn new(id: u64, login: &str) -> Self {
        Self { id, login: login.into() }
    }

    /// Whom the token belongs to.
    pub fn reeve() -> Self {
        Self::new(9000, "reeve-bot")
    }

    pub fn json(&self) -> Value {
        let kind = if self.login.ends_with("[bot]") { "Bot" } else { "User" };
        json!({ "id": self.id, "login": self.login, "type": kind })
    }
}

impl Repository {
    pub fn public(id: u64, name: &str) -> Self {
        Self { id, name: name.into(), private: false }
    }

    pub fn private(id: u64, name: &str) -> Self {
        Self { id, name: name.into(), private: true }
    }

    pub fn json(&self) -> Value {
        json!({ "id": self.id, "full_name": self.name, "private": self.private, "default_branch": "main" })
    }
}

impl Comment {
    pub(super) fn json(&self) -> Value {
        let mut comment = json!({
            "id": self.id,
            "user": self.author.json(),
            "body": self.body,
            "html_url": format!("{}#comment-{}", page(&self.repository, self.number), self.id),
            "created_at": self.created.to_string(),
            "updated_at": self.created.to_string(),
        });
        if let Some(first) = self.review_thread {
            comment["path"] = "src/lib.rs".into();
            comment["line"] = 1.into();
            comment["diff_hunk"] = "@@ -1 +1 @@\n-old\n+new".into();
            if first != self.id {
                comment["in_reply_to_id"] = first.into();
            }
        }
        comment
    }
}

pub(super) fn issue(
    repository: &Repository,
    number: u64,
    author: &User,
    title: &str,
    body: Option<&str>,
) -> Value {
    json!({
        "number": number,
        "title": title,
        "body": body,
        "user": author.json(),
        "html_url": page(&repository.name, number),
        "created_at": now().to_string(),
        "updated_at": now().to_string(),
    })
}

pub(super) fn opened(repository: &Repository, issue: Value) -> Webhook {
    let body = json!({ "action": "opened", "issue": issue, "repository": repository.json(), "sender": issue["user"] });
    Webhook { event: "issues".into(), body }
}

pub(super) fn commented(repository: &Repository, issue: &Value, comment: &Comment) -> Webhook {
    let (event, subject) = match comment.review_thread {
        Some(_) => ("pull_request_review_comment", "pull_request"),
        None => ("issue_comment", "issue"),
    };
    let body = json!({
        "action": "created",
        subject: issue,
        "comment": comment.json(),
        "repository": repository.json(),
        "sender": comment.author.json(),
    });
    Webhook { event: event.into(), body }
}

/// GitHub's times are whole seconds.
pub(super) fn now() -> Timestamp {
    Timestamp::from_second(Timestamp::now().as_second()).unwrap_or_default()
}

pub(super) fn page(repository: &str, number: u64) -> String {
    format!("https://github.example/{repository}/issues/{number}")
}
