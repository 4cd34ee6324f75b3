//! Calls to Feishu's API. Its `code` tells of failure, whatever the status.

use crate::common::{query, refused, retry, some, text};
use reeve_sdk::channel::{Failure, Request, send};
use serde_json::Value;

const PAGE_SIZE: &str = "50";
/// For a limit that names no time. The limits are per second.
const USUAL_WAIT_SECONDS: u64 = 2;
const RATE_LIMITED: [i64; 5] = [99991400, 99991402, 230020, 11020, 11021];
/// The system is busy, a message with this `uuid` is still being sent, and an internal error.
const PASSING: [i64; 3] = [1, 230049, 1000040343];

pub fn get(path: &str, arguments: &[(&str, &str)]) -> Result<Value, Failure> {
    let query = if arguments.is_empty() { String::new() } else { format!("?{}", query(arguments)) };
    call("GET", &format!("/open-apis{path}{query}"), None, "tenant", &[])
}

/// An answer with one of the `expected` codes is returned like a good one.
pub fn write(method: &str, path: &str, body: &Value, expected: &[i64]) -> Result<Value, Failure> {
    call(method, &format!("/open-apis{path}"), Some(body), "tenant", expected)
}

/// The host writes this request's body.
pub fn socket_endpoint() -> Result<Value, Failure> {
    call("POST", "/callback/ws/endpoint", None, "socket", &[])
}

/// One page of a listing, and the token of the next.
pub fn page(
    path: &str,
    arguments: &[(&str, &str)],
    token: &str,
) -> Result<(Vec<Value>, Option<String>), Failure> {
    let mut page = get(path, &[arguments, &[("page_size", PAGE_SIZE), ("page_token", token)]].concat())?;
    let next = some(&page["data"]["page_token"]).filter(|_| page["data"]["has_more"] == true).map(Into::into);
    let items = page.pointer_mut("/data/items").and_then(Value::as_array_mut).map(std::mem::take);
    Ok((items.unwrap_or_default(), next))
}

fn call(
    method: &str,
    path: &str,
    body: Option<&Value>,
    credential: &str,
    expected: &[i64],
) -> Result<Value, Failure> {
    let content_type = body.map(|_| ("content-type".into(), "application/json; charset=utf-8".into()));
    let response = send(&Request {
        method: method.into(),
        path: path.into(),
        headers: content_type.into_iter().collect(),
        body: body.map(Value::to_string).unwrap_or_default().into(),
        credential: Some(credential.into()),
    })?;
    let answer: Value = serde_json::from_slice(&response.body).unwrap_or_default();
    let (status, code) = (response.status, answer["code"].as_i64());
    let said = code
        .map_or_else(|| format!("status {status}"), |code| format!("code {code}: {}", text(&answer["msg"])));
    let reason =
        format!("Feishu answered {method} {} with {said}", path.split('?').next().unwrap_or_default());
    let is_among = |codes: &[i64]| code.is_some_and(|code| codes.contains(&code));
    if code == Some(0) || is_among(expected) {
        Ok(answer)
    } else if status == 429 || is_among(&RATE_LIMITED) {
        let wait = response.header("x-ogw-ratelimit-reset").and_then(|seconds| seconds.trim().parse().ok());
        Err(retry(reason, wait.or(Some(USUAL_WAIT_SECONDS))))
    } else if matches!((status, code), (200, None) | (408 | 500.., _)) || is_among(&PASSING) {
        Err(retry(reason, None))
    } else {
        Err(refused(reason))
    }
}
