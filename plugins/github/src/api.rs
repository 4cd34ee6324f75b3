//! Calls to GitHub's REST API, and what its refusals mean.

use crate::Account;
use reeve_sdk::channel::{Delay, Failure, Request, Response, send};
use serde::de::DeserializeOwned;
use serde_json::Value;

const REDIRECTS: usize = 3;
/// For a limit that names no time.
const USUAL_WAIT_SECONDS: u64 = 60;
const HEADERS: [(&str, &str); 4] = [
    ("accept", "application/vnd.github+json"),
    ("content-type", "application/json"),
    ("user-agent", "reeve"),
    ("x-github-api-version", "2022-11-28"),
];

pub fn own_account() -> Result<Account, Failure> {
    parse(&call("GET", "/user", &[])?)
}

pub fn post<T: DeserializeOwned>(path: &str, body: &Value) -> Result<T, Failure> {
    parse(&call("POST", path, body.to_string().as_bytes())?)
}

/// Reads a listing, page by page, as far as the first item that is wanted.
pub fn find<T: DeserializeOwned>(path: String, wanted: impl Fn(&T) -> bool) -> Result<Option<T>, Failure> {
    let mut next = Some(path);
    while let Some(path) = next {
        let page = call("GET", &path, &[])?;
        if let Some(item) = parse::<Vec<T>>(&page)?.into_iter().find(&wanted) {
            return Ok(Some(item));
        }
        next = page.header("link").and_then(next_page).map(Into::into);
    }
    Ok(None)
}

fn next_page(links: &str) -> Option<&str> {
    let mut links = links.split('<').filter_map(|link| link.split_once('>'));
    links.find_map(|(url, relation)| relation.contains("rel=\"next\"").then_some(url))
}

/// A renamed repository redirects. The host refuses a target outside the configured URL.
pub fn call(method: &str, path: &str, body: &[u8]) -> Result<Response, Failure> {
    let mut request = Request {
        method: method.into(),
        path: path.into(),
        headers: HEADERS.map(|(name, value)| (name.into(), value.into())).into(),
        body: body.into(),
        credential: Some("token".into()),
    };
    for _ in 0..=REDIRECTS {
        let response = send(&request)?;
        match (response.status, response.header("location")) {
            (200..=299, _) => return Ok(response),
            (301 | 302 | 307 | 308, Some(location)) => request.path = location.into(),
            _ => return Err(failure(&response, &format!("{method} {path}"))),
        }
    }
    Err(Failure::Refused(format!("GitHub redirected {method} {path} more than {REDIRECTS} times")))
}

fn parse<T: DeserializeOwned>(response: &Response) -> Result<T, Failure> {
    serde_json::from_slice(&response.body).map_err(|error| {
        Failure::Retry(Delay { reason: format!("GitHub's answer cannot be read: {error}"), after_ms: None })
    })
}

fn failure(response: &Response, request: &str) -> Failure {
    let body: Value = serde_json::from_slice(&response.body).unwrap_or_default();
    let said: Vec<&str> =
        [&body["message"], &body["errors"][0]["message"]].into_iter().filter_map(Value::as_str).collect();
    let said = said.join(": ");
    let reason = format!("GitHub answered {request} with {}: {said}", response.status);
    let wait = response.header("retry-after").and_then(|seconds| seconds.parse().ok());
    let exhausted = response.header("x-ratelimit-remaining") == Some("0");
    let limited = match response.status {
        429 => true,
        403 => wait.is_some() || exhausted || said.contains("rate limit"),
        422 => said.contains("submitted too quickly"),
        _ => false,
    };
    let retry = |reason, seconds: Option<u64>| {
        Failure::Retry(Delay { reason, after_ms: seconds.map(|seconds| seconds.saturating_mul(1000)) })
    };
    match response.status {
        _ if limited => {
            let wait = wait.or_else(|| until_reset(response).filter(|_| exhausted));
            retry(reason, Some(wait.unwrap_or(USUAL_WAIT_SECONDS)))
        }
        408 | 500.. => retry(reason, wait),
        401 => Failure::Refused(format!("{reason}. The token is wrong or has expired")),
        403 | 404 => Failure::Refused(format!("{reason}. The token may lack access")),
        _ => Failure::Refused(reason),
    }
}

/// By GitHub's clock, which is also the only one at hand.
fn until_reset(response: &Response) -> Option<u64> {
    let reset: u64 = response.header("x-ratelimit-reset")?.parse().ok()?;
    let now = httpdate::parse_http_date(response.header("date")?)
        .ok()?
        .duration_since(std::time::UNIX_EPOCH)
        .ok()?;
    Some(reset.saturating_sub(now.as_secs()).max(1))
}
