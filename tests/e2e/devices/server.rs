//! A careless loopback service: it serves git, and echoes the credential that it is shown.

use axum::{
    Router,
    body::{Body, Bytes},
    extract::State,
    http::{HeaderMap, Method, StatusCode, Uri},
    response::{IntoResponse, Redirect, Response},
};
use data_encoding::{BASE64, HEXLOWER};
use futures_util::{StreamExt, stream};
use std::{
    fs, io,
    os::unix::fs::PermissionsExt,
    process::Stdio,
    sync::{Arc, Mutex},
};
use tempfile::TempDir;
use tokio::{io::AsyncWriteExt, net::TcpListener, process::Command};

pub const SECRET: &str = "dummy/Secret+7f3a9c1e5b=";

/// Raw, base64, hex, percent-encoded, and as Basic authentication carries it.
pub fn forms(secret: &str) -> [String; 5] {
    let percent = url::form_urlencoded::byte_serialize(secret.as_bytes()).collect();
    let basic = BASE64.encode(format!("reeve:{secret}").as_bytes());
    [secret.into(), BASE64.encode(secret.as_bytes()), HEXLOWER.encode(secret.as_bytes()), percent, basic]
}

#[derive(Clone)]
pub struct Server {
    pub origin: String,
    seen: Arc<Mutex<Vec<(String, bool)>>>,
    folder: Arc<TempDir>,
}

impl Server {
    pub async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let origin = format!("http://{}", listener.local_addr().unwrap());
        let server = Self { origin, seen: Arc::default(), folder: Arc::new(TempDir::new().unwrap()) };
        tokio::spawn(
            axum::serve(listener, Router::new().fallback(answer).with_state(server.clone())).into_future(),
        );
        server
    }

    pub fn url(&self, path: &str) -> String {
        format!("{}{path}", self.origin)
    }

    /// Each request as `METHOD URL`, and whether it had [`SECRET`].
    pub fn seen(&self) -> Vec<(String, bool)> {
        self.seen.lock().unwrap().clone()
    }

    /// The policy's lines for a credential whose secret is in the variable `SERVICE_SECRET`.
    pub fn credential(&self, name: &str) -> String {
        format!(
            "\n[credentials.{name}]\nsecret.env = 'SERVICE_SECRET'\norigin = '{}'\n\
             header = 'Authorization: Bearer {{secret}}'\n",
            self.origin
        )
    }

    pub async fn git(&self, arguments: &[&str]) -> String {
        let mut git = Command::new("git");
        git.args(arguments).env("GIT_CONFIG_GLOBAL", "/dev/null").current_dir(self.folder.path());
        crate::rig::printed(git.output().await.unwrap()).unwrap()
    }

    /// Makes a repository whose hook echoes the secret and refuses the first push. Returns its URL.
    pub async fn repository(&self) -> String {
        self.git(&["init", "--quiet", "--bare", "--template=", "app.git"]).await;
        let hooks = self.folder.path().join("app.git/hooks");
        // Long enough that git cuts it into several packets.
        let echo = echo_of(SECRET);
        fs::create_dir(&hooks).unwrap();
        let hook = format!("#!/bin/sh\necho '{echo}'\n[ -e tried ] || ! touch tried\n");
        fs::write(hooks.join("pre-receive"), hook).unwrap();
        fs::set_permissions(hooks.join("pre-receive"), fs::Permissions::from_mode(0o755)).unwrap();
        self.url("/app.git")
    }
}

pub fn secret_variable() -> Vec<(String, String)> {
    vec![("SERVICE_SECRET".into(), SECRET.into())]
}

fn echo_of(secret: &str) -> String {
    format!("you sent {} just now", forms(secret).join(" "))
}

async fn answer(
    State(server): State<Server>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let shown = headers.get("authorization").map_or("", |value| value.to_str().unwrap());
    let shown = shown.rsplit(' ').next().unwrap();
    let is_authorized = forms(SECRET).iter().any(|form| form == shown);
    server.seen.lock().unwrap().push((format!("{method} {}", server.url(uri.path())), is_authorized));
    let echo = echo_of(shown);
    let dribble = |bytes: Vec<u8>| {
        stream::iter(bytes).then(async |byte| {
            tokio::time::sleep(std::time::Duration::from_millis(1)).await;
            io::Result::Ok(vec![byte])
        })
    };
    match uri.path().rsplit('/').next().unwrap() {
        _ if uri.path().starts_with("/app.git/") && is_authorized => git(&server, &method, &uri, &body).await,
        _ if uri.path().starts_with("/app.git/") => StatusCode::FORBIDDEN.into_response(),
        "plain" => ([("x-echo", echo.clone())], echo).into_response(),
        "error" => (StatusCode::BAD_REQUEST, echo).into_response(),
        "split" => Body::from_stream(dribble(echo.into())).into_response(),
        "compressed" => {
            let bytes = pipe(&mut Command::new("gzip"), echo.as_bytes()).await;
            ([("content-encoding", "gzip")], Body::from_stream(dribble(bytes))).into_response()
        }
        "redirect" => Redirect::temporary(uri.query().unwrap()).into_response(),
        // As GitHub, to a channel.
        "user" => axum::Json(reeve_standins::github::User::reeve().json()).into_response(),
        "comments" if uri.path().contains("/issues/1/") => {
            (StatusCode::BAD_REQUEST, axum::Json(serde_json::json!({ "message": echo }))).into_response()
        }
        "comments" => {
            Body::from_stream(stream::iter([Err::<Bytes, _>(io::Error::other("cut"))])).into_response()
        }
        _ => "fine".into_response(),
    }
}

async fn pipe(command: &mut Command, input: &[u8]) -> Vec<u8> {
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(input).await.unwrap();
    child.wait_with_output().await.unwrap().stdout
}

async fn git(server: &Server, method: &Method, uri: &Uri, body: &[u8]) -> Response {
    let mut backend = Command::new("git");
    backend.arg("http-backend").env_clear().env("PATH", std::env::var_os("PATH").unwrap());
    backend.env("GIT_PROJECT_ROOT", server.folder.path()).envs([
        ("GIT_HTTP_EXPORT_ALL", "1"),
        ("REMOTE_USER", "reeve"),
        ("REQUEST_METHOD", method.as_str()),
        ("PATH_INFO", uri.path()),
        ("QUERY_STRING", uri.query().unwrap_or_default()),
        ("CONTENT_TYPE", &format!("application/x-{}-request", uri.path().rsplit('/').next().unwrap())),
    ]);
    let mut head = pipe(&mut backend, body).await;
    let content = head.split_off(head.windows(4).position(|bytes| bytes == b"\r\n\r\n").unwrap() + 4);
    let head = String::from_utf8(head).unwrap();
    let kind = head.lines().find_map(|line| line.strip_prefix("Content-Type: ")).unwrap().to_owned();
    ([("content-type", kind)], content).into_response()
}
