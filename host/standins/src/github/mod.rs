//! As much of GitHub as a channel uses: its own account, comments, pull requests and signed webhooks.

mod api;
mod payloads;
mod pulls;

pub use payloads::{Comment, Repository, User, Webhook};
pub use pulls::PullRequest;

use crate::{Server, lock};
use data_encoding::HEXLOWER;
use hmac::{Hmac, KeyInit, Mac};
use serde_json::Value;
use sha2::Sha256;
use std::collections::{HashMap, VecDeque};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

pub struct GitHub {
    server: Server,
    shared: Arc<Shared>,
}

/// What happens to one request, in place of the usual answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// Nothing is done.
    Status(u16),
    /// A secondary rate limit, with status 403 or 429.
    Limited { status: u16, retry_after: Option<u64> },
    /// The hourly limit is used up for this many seconds.
    Exhausted { reset_in: u64 },
    /// Nothing is done, and the client is sent to the same URL again, as after a renaming.
    Redirect,
    /// It is done, and the connection breaks.
    DropAnswer,
    /// It is done, and no answer ever comes.
    WithholdAnswer,
}

struct Shared {
    token: String,
    secret: String,
    http: reqwest::Client,
    serial: AtomicU64,
    records: Mutex<Records>,
}

#[derive(Default)]
struct Records {
    issues: HashMap<(String, u64), (Repository, Value)>,
    comments: Vec<Comment>,
    pulls: Vec<PullRequest>,
    post_faults: VecDeque<Fault>,
    get_faults: VecDeque<Fault>,
    requests: Vec<String>,
    echo_to: Option<String>,
}

impl GitHub {
    /// The token belongs to [`User::reeve`].
    pub async fn start(token: &str, webhook_secret: &str) -> Self {
        // This fails only if a provider is installed already.
        #[allow(deprecated, reason = "the workspace builds with ring alone")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let shared = Arc::new(Shared {
            token: token.into(),
            secret: webhook_secret.into(),
            http: reqwest::Client::builder()
                .no_proxy()
                .tls_certs_only([])
                .build()
                .expect("a plain HTTP client"),
            serial: AtomicU64::new(0),
            records: Mutex::default(),
        });
        let server =
            Server::start(axum::Router::new().fallback(api::answer).with_state(shared.clone())).await;
        Self { server, shared }
    }

    /// The API's base URL.
    pub fn url(&self) -> &str {
        &self.server.url
    }

    /// Opens an issue and returns the webhook that tells of it.
    pub fn open_issue(
        &self,
        repository: &Repository,
        number: u64,
        author: &User,
        title: &str,
        body: &str,
    ) -> Webhook {
        let issue = payloads::issue(repository, number, author, title, Some(body));
        let key = (repository.name.clone(), number);
        lock(&self.shared.records).issues.insert(key, (repository.clone(), issue.clone()));
        payloads::opened(repository, issue)
    }

    /// Adds a comment and returns the webhook that tells of it. An issue that does not exist yet counts
    /// as opened by the same author, with no text.
    pub fn comment(&self, repository: &Repository, number: u64, author: &User, body: &str) -> Webhook {
        self.add(repository, number, author, body, Place::Conversation)
    }

    /// Likewise on a pull request's diff, starting a review thread or continuing one.
    pub fn review_comment(
        &self,
        repository: &Repository,
        number: u64,
        author: &User,
        body: &str,
        thread: Option<u64>,
    ) -> Webhook {
        self.add(repository, number, author, body, thread.map_or(Place::NewReviewThread, Place::ReviewThread))
    }

    fn add(&self, repository: &Repository, number: u64, author: &User, body: &str, place: Place) -> Webhook {
        let mut records = lock(&self.shared.records);
        let comment = records.add(&repository.name, number, author, body, place);
        payloads::commented(repository, records.issue(repository, number, author), &comment)
    }

    /// Signs and posts a webhook, under a new delivery id each time. Returns the status.
    pub async fn deliver(&self, url: &str, webhook: &Webhook) -> reqwest::Result<u16> {
        self.deliver_bytes(url, &webhook.event, webhook.body.to_string().into_bytes()).await
    }

    pub async fn deliver_bytes(&self, url: &str, event: &str, body: Vec<u8>) -> reqwest::Result<u16> {
        self.shared.deliver(url, event, body).await
    }

    /// From now on each posted comment comes back as a webhook, if its issue was made here.
    pub fn echo_to(&self, url: &str) {
        lock(&self.shared.records).echo_to = Some(url.into());
    }

    /// Faults queue up, and each is used once.
    pub fn fail_next_post(&self, fault: Fault) {
        lock(&self.shared.records).post_faults.push_back(fault);
    }

    pub fn fail_next_get(&self, fault: Fault) {
        lock(&self.shared.records).get_faults.push_back(fault);
    }

    /// The comments by Reeve's account, oldest first.
    pub fn posted(&self) -> Vec<Comment> {
        let reeve = User::reeve();
        lock(&self.shared.records)
            .comments
            .iter()
            .filter(|comment| comment.author == reeve)
            .cloned()
            .collect()
    }

    /// Every API request so far, as `METHOD /path?query`.
    pub fn requests(&self) -> Vec<String> {
        lock(&self.shared.records).requests.clone()
    }
}

/// The value of `X-Hub-Signature-256`.
pub fn signature(secret: &str, body: &[u8]) -> String {
    let mac = Hmac::<Sha256>::new_from_slice(secret.as_bytes()).expect("HMAC takes a key of any length");
    format!("sha256={}", HEXLOWER.encode(&mac.chain_update(body).finalize().into_bytes()))
}

impl Shared {
    async fn deliver(&self, url: &str, event: &str, body: Vec<u8>) -> reqwest::Result<u16> {
        let delivery = self.serial.fetch_add(1, Ordering::Relaxed);
        let request = self
            .http
            .post(url)
            .header("content-type", "application/json")
            .header("user-agent", "GitHub-Hookshot/stand-in")
            .header("x-github-event", event)
            .header("x-github-delivery", format!("00000000-0000-4000-8000-{delivery:012}"))
            .header("x-hub-signature-256", signature(&self.secret, &body));
        Ok(request.body(body).send().await?.status().as_u16())
    }
}

#[derive(Clone, Copy)]
enum Place {
    Conversation,
    NewReviewThread,
    ReviewThread(u64),
}

impl Records {
    fn issue(&mut self, repository: &Repository, number: u64, author: &User) -> &Value {
        let new = || payloads::issue(repository, number, author, &format!("Issue {number}"), None);
        &self.issues.entry((repository.name.clone(), number)).or_insert_with(|| (repository.clone(), new())).1
    }

    fn add(&mut self, repository: &str, number: u64, author: &User, body: &str, place: Place) -> Comment {
        // Real ids no longer fit in 32 bits.
        let id = 5_000_000_000 + self.comments.len() as u64;
        let comment = Comment {
            id,
            repository: repository.into(),
            number,
            author: author.clone(),
            body: body.into(),
            review_thread: match place {
                Place::Conversation => None,
                Place::NewReviewThread => Some(id),
                Place::ReviewThread(first) => Some(first),
            },
            created: payloads::now(),
        };
        self.comments.push(comment.clone());
        comment
    }
}
