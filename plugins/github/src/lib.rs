//! The GitHub channel: webhooks in, comments and pull requests out.

mod api;
mod checks;
mod conversation;
mod delivery;
mod mentions;
mod payload;
mod webhook;

use reeve_sdk::channel::{Channel, Failure, Input, Message, Output};
use serde::{Deserialize, Serialize};
use serde_json::json;

const STATE_VERSION: u32 = 1;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct GitHub {}

/// Whom the token belongs to.
#[derive(Serialize, Deserialize)]
struct Account {
    id: u64,
    login: String,
}

#[derive(Deserialize)]
struct State {
    version: u32,
    account: Option<Account>,
}

/// An event's `reply-to`. The host stores it, so a field may be added only if it is optional.
#[derive(Serialize, Deserialize)]
struct Address {
    /// `owner/name`
    repository: String,
    default_branch: Option<String>,
    /// Absent for a check on a commit outside any pull request.
    number: Option<u64>,
    /// The first comment of a review thread.
    review_thread: Option<u64>,
    /// No answer can be older than this.
    since: Option<String>,
}

impl Channel for GitHub {
    fn receive(&self, input: &Input, state: &str) -> Result<Output, Failure> {
        let account = account(state)?;
        match input.kind.as_str() {
            "start" => {
                let state = json!({ "version": STATE_VERSION, "account": api::own_account()? });
                Ok(Output { state: Some(state.to_string()), ..Output::default() })
            }
            "webhook" => webhook::translate(input, account.as_ref()),
            other => {
                Ok(Output { skipped: vec![format!("github takes no `{other}` input")], ..Output::default() })
            }
        }
    }

    fn deliver(&self, message: &Message, state: &str) -> Result<String, Failure> {
        match message.kind.as_str() {
            "reply" => delivery::reply(message, account(state)?),
            "pull-request" => delivery::pull_request(message),
            other => Err(Failure::Refused(format!("github delivers no `{other}`"))),
        }
    }
}

fn account(state: &str) -> Result<Option<Account>, Failure> {
    match serde_json::from_str(state) {
        Ok(None) => Ok(None),
        Ok(Some(State { version: STATE_VERSION, account })) => Ok(account),
        Ok(Some(State { version, .. })) => Err(Failure::Refused(format!(
            "the channel's state has version {version}, and this plugin reads {STATE_VERSION}"
        ))),
        Err(error) => Err(Failure::Refused(format!("the channel's state cannot be read: {error}"))),
    }
}

/// Names change; a repository's id does not.
fn thread(repository: u64, number: u64) -> String {
    format!("{repository}#{number}")
}

reeve_sdk::export_channel!(GitHub);
