//! The REST routes.

use super::{Comment, Fault, Place, Records, Shared, User, payloads, pulls};
use crate::{header, lock};
use axum::Json;
use axum::body::{Body, Bytes};
use axum::extract::{Query, State};
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{AppendHeaders, IntoResponse, Redirect, Response};
use jiff::Timestamp;
use serde_json::{Value, json};
use std::{collections::BTreeMap, sync::Arc};

pub const BODY_CHARS: usize = 65_536;

pub async fn answer(
    State(shared): State<Arc<Shared>>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    lock(&shared.records).requests.push(format!("{method} {uri}"));
    if header(&headers, "user-agent").is_empty() {
        return refuse(403, "Please make sure your request has a User-Agent header");
    }
    if header(&headers, "authorization") != format!("Bearer {}", shared.token) {
        return refuse(401, "Bad credentials");
    }
    if !["", "2022-11-28"].contains(&header(&headers, "x-github-api-version")) {
        return refuse(400, "Unsupported 'X-GitHub-Api-Version' header");
    }
    let fault = match method {
        Method::GET => lock(&shared.records).get_faults.pop_front(),
        _ => lock(&shared.records).post_faults.pop_front(),
    };
    let act = || route(&shared, &method, &uri, &headers, &body).unwrap_or_else(|| refuse(404, "Not Found"));
    match fault {
        None => act(),
        Some(Fault::Status(status)) => refuse(status, "Injected fault"),
        Some(Fault::Limited { status, retry_after }) => {
            let wait = AppendHeaders(retry_after.map(|seconds| ("retry-after", seconds)));
            (wait, refuse(status, "You have exceeded a secondary rate limit.")).into_response()
        }
        Some(Fault::Exhausted { reset_in }) => {
            let reset = Timestamp::now().as_second().unsigned_abs() + reset_in;
            let limits = [("x-ratelimit-remaining", 0), ("x-ratelimit-reset", reset)];
            (limits, refuse(403, "API rate limit exceeded")).into_response()
        }
        Some(Fault::Redirect) => {
            Redirect::temporary(&format!("http://{}{uri}", header(&headers, "host"))).into_response()
        }
        Some(Fault::DropAnswer) => {
            act();
            let broken = futures_util::stream::iter([Err::<Bytes, _>(std::io::Error::other("dropped"))]);
            (StatusCode::CREATED, Body::from_stream(broken)).into_response()
        }
        Some(Fault::WithholdAnswer) => {
            act();
            std::future::pending().await
        }
    }
}

fn route(
    shared: &Arc<Shared>,
    method: &Method,
    uri: &Uri,
    headers: &HeaderMap,
    body: &[u8],
) -> Option<Response> {
    let mut records = lock(&shared.records);
    let segments: Vec<&str> = uri.path().split('/').skip(1).collect();
    let (repository, rest) = match segments.as_slice() {
        ["user"] if method == Method::GET => return Some(Json(User::reeve().json()).into_response()),
        ["repos", owner, name, rest @ ..] => (format!("{owner}/{name}"), rest),
        _ => return None,
    };
    match (method.as_str(), rest) {
        ("GET", ["pulls"]) => return pulls::list(&records, &repository, uri),
        ("POST", ["pulls"]) => return pulls::create(&mut records, &repository, body),
        _ => {}
    }
    let number: u64 = rest.get(1)?.parse().ok()?;
    let place = match (method.as_str(), rest) {
        ("GET", [kind @ ("issues" | "pulls"), _, "comments"]) => {
            let here = |comment: &&Comment| {
                (&comment.repository, comment.number) == (&repository, number)
                    && comment.review_thread.is_some() == (*kind == "pulls")
            };
            return list(records.comments.iter().filter(here), uri, header(headers, "host"));
        }
        ("POST", ["issues", _, "comments"]) => Place::Conversation,
        ("POST", ["pulls", _, "comments", id, "replies"]) => {
            let id = id.parse().ok()?;
            if records.comments.iter().any(|comment| comment.id == id && comment.review_thread != Some(id)) {
                return Some(refuse(422, "Validation Failed: replies to replies are not supported"));
            }
            Place::ReviewThread(id)
        }
        _ => return None,
    };
    let Ok(body) = serde_json::from_slice::<Value>(body) else {
        return Some(refuse(400, "Problems parsing JSON"));
    };
    let text = crate::text(&body["body"]);
    if text.trim().is_empty() || text.chars().count() > BODY_CHARS {
        return Some(refuse(
            422,
            "Validation Failed: body is blank or too long (maximum is 65536 characters)",
        ));
    }
    let comment = records.add(&repository, number, &User::reeve(), text, place);
    echo(shared, &records, &comment);
    Some((StatusCode::CREATED, Json(comment.json())).into_response())
}

fn list<'a>(comments: impl Iterator<Item = &'a Comment>, uri: &Uri, host: &str) -> Option<Response> {
    let Query(mut query) = Query::<BTreeMap<String, String>>::try_from_uri(uri).ok()?;
    let number = |name: &str| query.get(name).and_then(|value| value.parse::<usize>().ok());
    let (size, page) = (number("per_page").unwrap_or(30).clamp(1, 100), number("page").unwrap_or(1).max(1));
    let Ok(since) = query.get("since").map(|since| since.parse::<Timestamp>()).transpose() else {
        return Some(refuse(422, "The since parameter needs to be in ISO 8601 format"));
    };
    let all: Vec<_> = comments.filter(|comment| Some(comment.created) >= since).collect();
    let pages = all.len().div_ceil(size);
    let mut link = |page: usize, relation: &str| {
        query.insert("page".into(), page.to_string());
        let query: Vec<_> =
            query.iter().map(|(name, value)| format!("{name}={}", value.replace(':', "%3A"))).collect();
        format!("<http://{host}{}?{}>; rel=\"{relation}\"", uri.path(), query.join("&"))
    };
    let mut links = Vec::new();
    if page > 1 {
        links.push(link(page - 1, "prev"));
    }
    if page < pages {
        links.extend([link(page + 1, "next"), link(pages, "last")]);
    }
    let shown: Vec<_> =
        all.chunks(size).nth(page - 1).unwrap_or_default().iter().map(|comment| comment.json()).collect();
    Some(
        (AppendHeaders((!links.is_empty()).then(|| ("link", links.join(", ")))), Json(shown)).into_response(),
    )
}

fn echo(shared: &Arc<Shared>, records: &Records, comment: &Comment) {
    let issue = records.issues.get(&(comment.repository.clone(), comment.number));
    if let (Some(url), Some((repository, issue))) = (records.echo_to.clone(), issue) {
        let (shared, webhook) = (shared.clone(), payloads::commented(repository, issue, comment));
        // GitHub does not retry a failed delivery either.
        tokio::spawn(
            async move { shared.deliver(&url, &webhook.event, webhook.body.to_string().into()).await },
        );
    }
}

pub fn refuse(status: u16, message: &str) -> Response {
    let status = StatusCode::from_u16(status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    (status, Json(json!({ "message": message }))).into_response()
}
