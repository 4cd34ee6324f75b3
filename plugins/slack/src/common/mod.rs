//! What the chat channels have in common. `plugins/feishu/src/common` links to this folder.

pub mod gap;
pub mod markdown;
pub mod rooms;
mod versioned;

use reeve_sdk::channel::{Delay, Failure, Output};
use reeve_sdk::{Author, Event};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

pub const HISTORY_LENGTH: usize = 50;
/// Version 1 has no guests, and no room that is both closed and shared.
const STATE_VERSION: u32 = 2;

/// Why an item yields no event.
pub enum NoEvent {
    Unused(String),
    Malformed(String),
    /// The service could not be asked about it.
    Failed(Failure),
}

impl From<Failure> for NoEvent {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

/// Adds what an item came to. A malformed one is acknowledged too: sent again, it would be no better.
pub fn record(outcome: Result<Event, NoEvent>, output: &mut Output) -> Result<(), Failure> {
    match outcome {
        Ok(event) => output.events.push(event),
        Err(NoEvent::Unused(why)) => output.skipped.push(why),
        Err(NoEvent::Malformed(why)) => output.skipped.push(format!("malformed: {why}")),
        Err(NoEvent::Failed(failure)) => return Err(failure),
    }
    Ok(())
}

/// Runs `work` on the channel's state, which is stored again only if it changed.
pub fn with_state<S: Serialize + DeserializeOwned + Default + Clone + PartialEq>(
    stored: &str,
    work: impl FnOnce(&mut S, &mut Output) -> Result<(), Failure>,
) -> Result<Output, Failure> {
    let before: S = state(stored)?;
    let (mut after, mut output) = (before.clone(), Output::default());
    work(&mut after, &mut output)?;
    if after != before {
        output.state = Some(json!({ "version": STATE_VERSION, "state": after }).to_string());
    }
    Ok(output)
}

pub fn state<S: DeserializeOwned + Default>(stored: &str) -> Result<S, Failure> {
    #[derive(Deserialize)]
    struct Stored<S> {
        state: S,
    }
    Ok(versioned::read(stored, STATE_VERSION)?.map_or_else(S::default, |Stored { state }| state))
}

pub fn read<T: DeserializeOwned>(what: &str, json: &str) -> Result<T, Failure> {
    serde_json::from_str(json).map_err(|error| refused(format!("{what} cannot be read: {error}")))
}

pub fn without_bom(body: &[u8]) -> &[u8] {
    body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body).trim_ascii()
}

pub fn object(body: &[u8]) -> Result<Value, Failure> {
    let malformed = |why: String| Failure::Malformed(format!("the body is not a JSON event: {why}"));
    match serde_json::from_slice(without_bom(body)) {
        Ok(object @ Value::Object(_)) => Ok(object),
        Ok(_) => Err(malformed("it is no object".into())),
        Err(error) => Err(malformed(error.to_string())),
    }
}

/// A string with something in it.
pub fn some(value: &Value) -> Option<&str> {
    value.as_str().filter(|text| !text.is_empty())
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// An id that is safe in a path, a key and a command.
pub fn is_id(id: &str) -> bool {
    (1..=128).contains(&id.len())
        && id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
}

pub fn need_id<'a>(value: &'a Value, name: &str) -> Result<&'a str, NoEvent> {
    value
        .as_str()
        .filter(|id| is_id(id))
        .ok_or_else(|| NoEvent::Malformed(format!("it has no valid `{name}`")))
}

/// The command that a button stands for.
pub fn decision(verb: &str, approval: &str) -> Result<String, NoEvent> {
    if matches!(verb, "approve" | "deny") && approval.starts_with("apr_") && is_id(approval) {
        return Ok(format!("{verb} {approval}"));
    }
    Err(NoEvent::Unused("the button is none of Reeve's".into()))
}

/// One word, since the host takes `@Reeve Bot stop` for a sentence and `@Reeve_Bot stop` for a command.
pub fn mention(name: &str) -> String {
    format!("@{}", name.split_whitespace().collect::<Vec<_>>().join("_"))
}

pub fn rfc3339(millis: u64) -> String {
    let time =
        i64::try_from(millis / 1000).ok().and_then(|seconds| jiff::Timestamp::from_second(seconds).ok());
    time.map(|time| time.to_string()).unwrap_or_default()
}

pub fn history_entry(Author { id, name, human, own }: Author, text: String, millis: u64) -> Value {
    let author = json!({ "id": id, "name": name, "human": human, "own": own });
    json!({ "author": author, "text": text, "time": rfc3339(millis) })
}

pub fn query(pairs: &[(&str, &str)]) -> String {
    let given = pairs.iter().filter(|(_, value)| !value.is_empty());
    form_urlencoded::Serializer::new(String::new()).extend_pairs(given).finish()
}

pub fn refused(reason: impl Into<String>) -> Failure {
    Failure::Refused(reason.into())
}

pub fn retry(reason: String, after_seconds: Option<u64>) -> Failure {
    Failure::Retry(Delay { reason, after_ms: after_seconds.map(|seconds| seconds.saturating_mul(1000)) })
}
