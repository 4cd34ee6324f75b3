//! Decides what a webhook is about.

use crate::conversation::Conversation;
use crate::payload::{Payload, Text, or_empty};
use crate::{Account, checks};
use reeve_sdk::Event;
use reeve_sdk::channel::{Failure, Input, Output};
use serde::Deserialize;

pub enum NoEvent {
    Skipped(&'static str),
    Malformed(String),
}

pub fn need<'a, T>(field: &'a Option<T>, name: &str) -> Result<&'a T, NoEvent> {
    field.as_ref().ok_or_else(|| NoEvent::Malformed(format!("it has no `{name}`")))
}

/// The actions that can become events. Other kinds have none.
fn actions(kind: &str) -> &'static [&'static str] {
    match kind {
        "issues" => &["opened", "edited", "closed", "reopened", "assigned"],
        "pull_request" => &["opened", "edited", "closed", "reopened", "assigned", "review_requested"],
        "issue_comment" | "pull_request_review_comment" => &["created", "edited"],
        "pull_request_review" => &["submitted", "edited"],
        "check_run" | "check_suite" | "workflow_run" => &["completed"],
        _ => &[],
    }
}

/// The kind, going by the body alone.
fn shape(payload: &Payload) -> &'static str {
    match payload {
        Payload { issue: Some(_), comment: Some(_), .. } => "issue_comment",
        Payload { issue: Some(_), .. } => "issues",
        Payload { pull_request: Some(_), comment: Some(_), .. } => "pull_request_review_comment",
        Payload { pull_request: Some(_), review: Some(_), .. } => "pull_request_review",
        Payload { pull_request: Some(_), .. } => "pull_request",
        Payload { check_run: Some(_), .. } => "check_run",
        Payload { check_suite: Some(_), .. } => "check_suite",
        Payload { workflow_run: Some(_), .. } => "workflow_run",
        _ => "unknown",
    }
}

pub fn translate(input: &Input, account: Option<&Account>) -> Result<Output, Failure> {
    let body = str::from_utf8(&input.body).map_err(not_json)?.trim_start_matches('\u{feff}');
    if body.starts_with("payload=") {
        return Err(not_json("set the webhook's content type to application/json"));
    }
    let payload = serde_json::from_str::<Payload>(body);
    let kind = input.header("x-github-event").unwrap_or_else(|| payload.as_ref().map_or("unknown", shape));
    let action = match &payload {
        Ok(payload) => or_empty(&payload.action),
        // What is skipped anyway may have any shape.
        Err(_) => &action_alone(body)?,
    };
    let outcome = match &payload {
        _ if actions(kind).is_empty() => Err(NoEvent::Skipped("this kind of event is not used")),
        _ if action.is_empty() => Err(NoEvent::Malformed("it has no `action`".into())),
        _ if !actions(kind).contains(&action) => Err(NoEvent::Skipped("this action is not used")),
        Err(error) => Err(NoEvent::Malformed(error.to_string())),
        Ok(payload) => events(kind, action, payload, account),
    };
    let name = || if action.is_empty() { kind.into() } else { format!("{kind}.{action}") };
    match outcome {
        Ok(events) => Ok(Output { events, ..Output::default() }),
        Err(NoEvent::Skipped(why)) => {
            Ok(Output { skipped: vec![format!("{}: {why}", name())], ..Output::default() })
        }
        Err(NoEvent::Malformed(why)) => {
            Err(Failure::Malformed(format!("not a valid {} event: {why}", name())))
        }
    }
}

fn events(
    kind: &str,
    action: &str,
    payload: &Payload,
    account: Option<&Account>,
) -> Result<Vec<Event>, NoEvent> {
    // The header is not signed. Replayed as `issues`, a member's edit of a comment would make them the
    // author of a stranger's issue.
    if shape(payload) != kind {
        return Err(NoEvent::Malformed(format!("its body is of the kind `{}`", shape(payload))));
    }
    let repository = need(&payload.repository, "repository")?;
    let Some(issue) = payload.issue.as_ref().or(payload.pull_request.as_ref()) else {
        let check =
            payload.check_run.as_ref().or(payload.check_suite.as_ref()).or(payload.workflow_run.as_ref());
        return Ok(checks::events(kind, need(&check, kind)?, repository));
    };
    let sender = need(&payload.sender, "sender")?;
    let conversation = Conversation { payload, repository, issue, sender, account };
    let event = match payload.comment.as_ref().or(payload.review.as_ref()) {
        Some(comment) => conversation.of_comment(kind, action, comment),
        None => conversation.of_issue(action),
    };
    Ok(vec![event?])
}

fn action_alone(body: &str) -> Result<String, Failure> {
    #[derive(Deserialize)]
    struct Head<'a> {
        #[serde(borrow)]
        action: Option<Text<'a>>,
    }
    Ok(or_empty(&serde_json::from_str::<Head>(body).map_err(not_json)?.action).into())
}

fn not_json(cause: impl std::fmt::Display) -> Failure {
    Failure::Malformed(format!("the body is not a JSON event: {cause}"))
}
