//! Pull requests: opening them through the API, and what happens to them afterwards.

use super::api::{BODY_CHARS, refuse};
use super::payloads::{issue, now, page};
use super::{GitHub, Records, Repository, User, Webhook};
use crate::{lock, text};
use axum::Json;
use axum::extract::Query;
use axum::http::{StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};
use std::collections::HashMap;
use std::sync::atomic::Ordering;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PullRequest {
    pub repository: Repository,
    pub number: u64,
    pub head: String,
    pub base: String,
    pub title: String,
    pub body: String,
    pub draft: bool,
    pub open: bool,
}

impl GitHub {
    /// Those opened through the API, oldest first. That needs a repository with an issue made here.
    pub fn pull_requests(&self) -> Vec<PullRequest> {
        lock(&self.shared.records).pulls.clone()
    }

    /// A completed check run on a pull request. `conclusion` is `success`, `failure` and so on.
    pub fn check_run(
        &self,
        repository: &Repository,
        number: u64,
        sha: &str,
        conclusion: &str,
        summary: &str,
    ) -> Webhook {
        let id = self.shared.serial.fetch_add(1, Ordering::Relaxed);
        let run = json!({
            "id": id,
            "name": "tests",
            "app": { "name": "GitHub Actions" },
            "head_sha": sha,
            "conclusion": conclusion,
            "completed_at": now().to_string(),
            "html_url": format!("https://github.example/{}/runs/{id}", repository.name),
            "output": { "title": null, "summary": summary },
            "pull_requests": [{ "number": number, "base": { "repo": { "id": repository.id } } }],
        });
        let sender = User::reeve().json();
        let body = json!({ "action": "completed", "check_run": run, "repository": repository.json(), "sender": sender });
        Webhook { event: "check_run".into(), body }
    }

    /// `state` is `approved`, `changes_requested` or `commented`.
    pub fn review(
        &self,
        repository: &Repository,
        number: u64,
        reviewer: &User,
        state: &str,
        text: &str,
    ) -> Webhook {
        let mut body = self.on_pull(repository, number, reviewer, "submitted");
        body["review"] = json!({
            "id": self.shared.serial.fetch_add(1, Ordering::Relaxed),
            "user": reviewer.json(),
            "state": state,
            "body": (!text.is_empty()).then_some(text),
            "submitted_at": now().to_string(),
        });
        Webhook { event: "pull_request_review".into(), body }
    }

    pub fn close_pull_request(
        &self,
        repository: &Repository,
        number: u64,
        by: &User,
        merged: bool,
    ) -> Webhook {
        for pull in &mut lock(&self.shared.records).pulls {
            pull.open &= (&pull.repository, pull.number) != (repository, number);
        }
        let mut body = self.on_pull(repository, number, by, "closed");
        body["pull_request"]["merged"] = merged.into();
        Webhook { event: "pull_request".into(), body }
    }

    fn on_pull(&self, repository: &Repository, number: u64, sender: &User, action: &str) -> Value {
        let mut pull = lock(&self.shared.records).issue(repository, number, sender).clone();
        pull["updated_at"] = now().to_string().into();
        json!({ "action": action, "pull_request": pull, "repository": repository.json(), "sender": sender.json() })
    }
}

impl PullRequest {
    fn state(&self) -> &'static str {
        if self.open { "open" } else { "closed" }
    }

    fn json(&self) -> Value {
        json!({
            "number": self.number,
            "html_url": page(&self.repository.name, self.number),
            "state": self.state(),
            "title": self.title,
            "body": self.body,
            "draft": self.draft,
            "user": User::reeve().json(),
            "head": { "ref": self.head, "repo": self.repository.json() },
            "base": { "ref": self.base, "repo": self.repository.json() },
        })
    }
}

pub(super) fn list(records: &Records, repository: &str, uri: &Uri) -> Option<Response> {
    let Query(query) = Query::<HashMap<String, String>>::try_from_uri(uri).ok()?;
    let state = query.get("state").map_or("open", String::as_str);
    // GitHub ignores a `head` that has no owner.
    let head = query.get("head").and_then(|head| head.split_once(':'));
    let owner = repository.split_once('/')?.0;
    let wanted = |pull: &&PullRequest| {
        pull.repository.name == repository
            && ["all", pull.state()].contains(&state)
            && head.is_none_or(|head| head == (owner, pull.head.as_str()))
    };
    Some(
        Json(records.pulls.iter().rev().filter(wanted).map(PullRequest::json).collect::<Value>())
            .into_response(),
    )
}

pub(super) fn create(records: &mut Records, name: &str, body: &[u8]) -> Option<Response> {
    let known = records.issues.iter().filter(|((repository, _), _)| repository == name);
    let ((_, latest), (repository, _)) = known.max_by_key(|((_, number), _)| *number)?;
    let asked: Value = serde_json::from_slice(body).unwrap_or_default();
    let [head, base, title, body] =
        ["head", "base", "title", "body"].map(|field| text(&asked[field]).to_owned());
    if [&head, &base, &title].iter().any(|field| field.is_empty()) || head == base {
        return Some(refuse(422, "Validation Failed: head, base and title are required"));
    }
    if title.chars().count() > 256 || body.chars().count() > BODY_CHARS {
        return Some(refuse(422, "Validation Failed: title or body is too long"));
    }
    if records.pulls.iter().any(|pull| pull.open && pull.repository == *repository && pull.head == head) {
        return Some(refuse(422, "Validation Failed: A pull request already exists"));
    }
    let (repository, number, draft) = (repository.clone(), latest + 1, asked["draft"] == true);
    let subject = issue(&repository, number, &User::reeve(), &title, Some(&body));
    records.issues.insert((name.into(), number), (repository.clone(), subject));
    let pull = PullRequest { repository, number, head, base, title, body, draft, open: true };
    let answer = (StatusCode::CREATED, Json(pull.json())).into_response();
    records.pulls.push(pull);
    Some(answer)
}
