//! A loopback server that records requests, echoes their credential, and serves git through `http-backend`.

use crate::rig::{Rig, SECRET};
use axum::{
    Router,
    body::Bytes,
    extract::State,
    http::{HeaderMap, Method, StatusCode, Uri},
    response::{IntoResponse, Redirect, Response},
};
use data_encoding::{BASE64, HEXLOWER};
use serde_json::{Value, json};
use std::{
    path::PathBuf,
    process::Stdio,
    sync::{Arc, Mutex},
};
use tokio::{io::AsyncWriteExt, net::TcpListener, process::Command};

#[derive(Clone, Debug, PartialEq)]
pub struct Seen {
    pub method: String,
    pub path: String,
    pub authorized: bool,
}

#[derive(Clone)]
pub struct Server {
    pub origin: String,
    /// The one that it accepts now.
    pub token: Arc<Mutex<String>>,
    seen: Arc<Mutex<Vec<Seen>>>,
    repositories: PathBuf,
}

impl Server {
    pub async fn start(rig: &Rig) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let server = Self {
            origin: format!("http://{}", listener.local_addr().unwrap()),
            token: Arc::new(Mutex::new(SECRET.into())),
            seen: Arc::default(),
            repositories: rig.top.clone(),
        };
        let routes = Router::new().fallback(answer).with_state(server.clone());
        tokio::spawn(axum::serve(listener, routes).into_future());
        server
    }

    pub fn url(&self, path: &str) -> String {
        format!("{}{path}", self.origin)
    }

    pub fn take(&self) -> Vec<Seen> {
        std::mem::take(&mut self.seen.lock().unwrap())
    }

    /// Forgets the requests that it has had, and says whether any of them was to push.
    pub fn was_pushed_to(&self) -> bool {
        self.take().iter().any(|seen| seen.path.ends_with("git-receive-pack"))
    }

    pub fn take_paths(&self) -> Vec<String> {
        self.take().into_iter().map(|seen| seen.path).collect()
    }
}

async fn answer(
    State(server): State<Server>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let token = server.token.lock().unwrap().clone();
    let shown = headers.get("authorization").map_or("", |value| value.to_str().unwrap());
    let basic = format!("Basic {}", BASE64.encode(format!("reeve:{token}").as_bytes()));
    let authorized = shown == format!("Bearer {token}") || shown == basic;
    server.seen.lock().unwrap().push(Seen {
        method: method.to_string(),
        path: uri.path().into(),
        authorized,
    });
    match uri.path() {
        path if path.contains(".git/info/lfs/") && authorized => lfs(&server, &method, path, shown, &body),
        path if path.contains(".git/") && (authorized || path.starts_with("/public")) => {
            git(&server, &method, &uri, &headers, &body).await
        }
        path if path.contains(".git/") => {
            (StatusCode::FORBIDDEN, format!("bad token: {shown}")).into_response()
        }
        path if path.ends_with("/echo") => {
            let (base64, hex) = (BASE64.encode(token.as_bytes()), HEXLOWER.encode(token.as_bytes()));
            let text = format!("bad token: {token} {base64} {hex} {shown}");
            (StatusCode::BAD_REQUEST, [("x-token", token)], text).into_response()
        }
        path if path.ends_with("/redirect") => Redirect::temporary(uri.query().unwrap()).into_response(),
        _ => "fine".into_response(),
    }
}

/// The batch API of Git LFS. Like Gitea, it repeats the caller's credential in each action.
fn lfs(server: &Server, method: &Method, path: &str, credential: &str, body: &[u8]) -> Response {
    let (objects, name) = path.rsplit_once('/').unwrap();
    let file = |oid: &str| server.repositories.join(format!("lfs-{oid}"));
    match (method.as_str(), name) {
        ("POST", "batch") => {
            let mut batch: Value = serde_json::from_slice(body).unwrap();
            let operation = batch["operation"].as_str().unwrap().to_owned();
            for object in batch["objects"].as_array_mut().unwrap() {
                let oid = object["oid"].as_str().unwrap().to_owned();
                let link = json!({ "href": server.url(&format!("{objects}/{oid}")), "header": { "Authorization": credential } });
                match (&*operation, file(&oid).exists()) {
                    ("download", true) | ("upload", false) => object["actions"] = json!({ &operation: link }),
                    ("download", false) => {
                        object["error"] = json!({ "code": 404, "message": "no such object" })
                    }
                    _ => {}
                }
            }
            batch.to_string().into_response()
        }
        ("GET", oid) => std::fs::read(file(oid)).unwrap().into_response(),
        ("PUT", oid) => std::fs::write(file(oid), body).map_err(|_| StatusCode::BAD_REQUEST).into_response(),
        _ => StatusCode::NOT_FOUND.into_response(),
    }
}

async fn git(server: &Server, method: &Method, uri: &Uri, headers: &HeaderMap, body: &[u8]) -> Response {
    let header = |name| headers.get(name).map_or("", |value| value.to_str().unwrap());
    let mut backend = Command::new("git")
        .arg("http-backend")
        .env_clear()
        .env("PATH", std::env::var_os("PATH").unwrap())
        .env("GIT_PROJECT_ROOT", &server.repositories)
        .envs([
            ("GIT_HTTP_EXPORT_ALL", "1"),
            ("REMOTE_USER", "reeve"),
            ("REQUEST_METHOD", method.as_str()),
            ("PATH_INFO", uri.path()),
            ("QUERY_STRING", uri.query().unwrap_or_default()),
            ("CONTENT_TYPE", header("content-type")),
            ("HTTP_CONTENT_ENCODING", header("content-encoding")),
            ("GIT_PROTOCOL", header("git-protocol")),
        ])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    backend.stdin.take().unwrap().write_all(body).await.unwrap();
    let mut head = backend.wait_with_output().await.unwrap().stdout;
    let content = head.split_off(head.windows(4).position(|bytes| bytes == b"\r\n\r\n").unwrap() + 4);
    let head = String::from_utf8(head).unwrap();
    let Some(kind) = head.lines().find_map(|line| line.strip_prefix("Content-Type: ")).map(str::to_owned)
    else {
        return StatusCode::NOT_FOUND.into_response();
    };
    ([("content-type", kind)], content).into_response()
}
