//! Serves one calendar behind a redirect, with an `ETag`.

use axum::{
    Router,
    extract::State,
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Redirect, Response},
    routing::get,
};
use sha2::{Digest, Sha256};
use std::sync::{Arc, Mutex};
use tokio_util::task::AbortOnDropHandle;

pub const KEY: &str = "dummy-private-key";

#[derive(Clone)]
pub enum Serving {
    Document(String),
    Failure,
    Loop,
    /// A redirect to this URL.
    Elsewhere(String),
    /// 429, for an hour.
    Limit,
}

struct Shared {
    serving: Serving,
    answered: Vec<u16>,
}

pub struct Server {
    pub url: String,
    shared: Arc<Mutex<Shared>>,
    _task: AbortOnDropHandle<()>,
}

impl Server {
    pub async fn start(serving: Serving) -> Self {
        let shared = Arc::new(Mutex::new(Shared { serving, answered: Vec::new() }));
        let routes = Router::new()
            .route(&format!("/{KEY}/old.ics"), get(async || Redirect::permanent("new.ics")))
            .route(&format!("/{KEY}/new.ics"), get(serve))
            .with_state(shared.clone());
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/{KEY}/old.ics", listener.local_addr().unwrap());
        let task = tokio::spawn(async { axum::serve(listener, routes).await.unwrap() });
        Self { url, shared, _task: AbortOnDropHandle::new(task) }
    }

    pub fn serve(&self, serving: Serving) {
        *self.shared.lock().unwrap() = Shared { serving, answered: Vec::new() };
    }

    /// How often, since what it serves last changed.
    pub fn answered(&self, status: u16) -> usize {
        self.shared.lock().unwrap().answered.iter().filter(|answer| **answer == status).count()
    }
}

async fn serve(State(shared): State<Arc<Mutex<Shared>>>, headers: HeaderMap) -> Response {
    let mut shared = shared.lock().unwrap();
    let response = match shared.serving.clone() {
        Serving::Document(text) => {
            let tag = format!("\"{}\"", data_encoding::HEXLOWER.encode(&Sha256::digest(&text)));
            match headers.get("if-none-match").is_some_and(|known| *known == tag) {
                true => StatusCode::NOT_MODIFIED.into_response(),
                false => ([("etag", tag)], text).into_response(),
            }
        }
        Serving::Failure => (StatusCode::BAD_GATEWAY, format!("No {KEY} here")).into_response(),
        Serving::Loop => Redirect::temporary("new.ics").into_response(),
        Serving::Elsewhere(url) => Redirect::temporary(&url).into_response(),
        Serving::Limit => (StatusCode::TOO_MANY_REQUESTS, [("retry-after", "3600")]).into_response(),
    };
    shared.answered.push(response.status().as_u16());
    response
}
