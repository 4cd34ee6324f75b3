//! As much of GitHub as a channel uses: its REST API, for a token or an App, and signed webhooks.
//!
//! Its objects have only the fields that matter. `.ci/peers/github` checks them against GitHub's schemas.

mod app;
mod ci;
mod gate;
mod issues;
mod paging;
mod payloads;
mod people;
mod pulls;
mod records;
mod reviews;

pub use app::{APP_ID, INSTALLATION_ID};
pub use payloads::{Comment, Repository, User, Webhook};
pub use pulls::{Proposal, PullRequest, head_sha};
pub use reviews::PostedReview;

use crate::{Server, chat, lock};
use data_encoding::HEXLOWER;
use hmac::{Hmac, KeyInit, Mac};
use jiff::SignedDuration;
use records::Records;
use sha2::Sha256;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

/// GitHub counts a slower delivery as failed.
const DELIVERY_DEADLINE: Duration = Duration::from_secs(10);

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
    records: Mutex<Records>,
}

impl GitHub {
    /// The token belongs to [`User::reeve`].
    pub async fn start(token: &str, webhook_secret: &str) -> Self {
        let shared = Arc::new(Shared {
            token: token.into(),
            secret: webhook_secret.into(),
            http: chat::client(),
            records: Mutex::default(),
        });
        let server =
            Server::start(axum::Router::new().fallback(gate::answer).with_state(shared.clone())).await;
        Self { server, shared }
    }

    /// The API's base URL. As on an Enterprise Server, it also answers below `/api/v3`.
    pub fn url(&self) -> &str {
        &self.server.url
    }

    /// Signs and posts a webhook, under a new delivery id each time. Returns the status.
    pub async fn deliver(&self, url: &str, webhook: &Webhook) -> reqwest::Result<u16> {
        self.deliver_bytes(url, &webhook.event, webhook.body.to_string().into_bytes()).await
    }

    pub async fn deliver_bytes(&self, url: &str, event: &str, body: Vec<u8>) -> reqwest::Result<u16> {
        self.shared.deliver(url, event, body).await
    }

    /// From now on each posted comment and review comes back as a webhook, if its issue was made here.
    pub fn echo_to(&self, url: &str) {
        self.records().echo_to = Some(url.into());
    }

    /// Faults queue up, and each is used once. A reaction uses none.
    pub fn fail_next_post(&self, fault: Fault) {
        self.records().post_faults.push_back(fault);
    }

    pub fn fail_next_get(&self, fault: Fault) {
        self.records().get_faults.push_back(fault);
    }

    /// Every path that holds `part` answers with the status, until that is None.
    pub fn break_paths(&self, part: &str, status: Option<u16>) {
        self.records().broken.insert(part.into(), status);
    }

    /// Leaves this many requests of the hourly limit, which is renewed in `reset_in` seconds.
    pub fn leave_requests(&self, remaining: u64, reset_in: i64) {
        let mut records = self.records();
        records.quota = gate::Quota { remaining, reset: records.now().as_second() + reset_in };
    }

    /// Moves the clock that dates its objects and answers.
    pub fn let_pass(&self, seconds: i64) {
        self.records().skew += SignedDuration::from_secs(seconds);
    }

    /// If `REEVE_GITHUB_TRANSCRIPT` names a file, webhooks and exchanges are added to it, a line each.
    pub fn transcribe_if_asked(&self) {
        self.records().transcript = std::env::var_os("REEVE_GITHUB_TRANSCRIPT").map(|path| {
            std::fs::File::options().create(true).append(true).open(path).expect("a transcript to write to")
        });
    }

    /// The comments by Reeve's account or its App, oldest first.
    pub fn posted(&self) -> Vec<Comment> {
        self.records().comments.iter().filter(|comment| comment.author.is_reeve()).cloned().collect()
    }

    /// The first of those after this call, as soon as it is posted.
    pub fn next_post(&self) -> impl Future<Output = Comment> + use<> {
        let (waiter, posted) = tokio::sync::oneshot::channel();
        self.records().awaiting_post.push(waiter);
        async { posted.await.expect("the stand-in outlives those who wait for it") }
    }

    /// What has Reeve's eyes on it, as `issues/7` or `issues/comments/ID`.
    pub fn reactions(&self) -> Vec<String> {
        self.records().reactions.clone()
    }

    /// Every API request so far, as `METHOD /path?query`.
    pub fn requests(&self) -> Vec<String> {
        self.records().requests.clone()
    }

    /// The status of every answer so far.
    pub fn statuses(&self) -> Vec<u16> {
        self.records().statuses.clone()
    }

    fn records(&self) -> MutexGuard<'_, Records> {
        lock(&self.shared.records)
    }
}

/// The value of `X-Hub-Signature-256`.
pub fn signature(secret: &str, body: &[u8]) -> String {
    let mac = Hmac::<Sha256>::new_from_slice(secret.as_bytes()).expect("HMAC takes a key of any length");
    format!("sha256={}", HEXLOWER.encode(&mac.chain_update(body).finalize().into_bytes()))
}

impl Shared {
    /// GitHub does not retry a failed delivery either.
    fn echo(self: &Arc<Self>, records: &Records, webhook: Webhook) {
        if let Some(url) = records.echo_to.clone() {
            let shared = self.clone();
            tokio::spawn(async move {
                shared.deliver(&url, &webhook.event, webhook.body.to_string().into()).await
            });
        }
    }

    async fn deliver(&self, url: &str, event: &str, body: Vec<u8>) -> reqwest::Result<u16> {
        let guid = format!("00000000-0000-4000-8000-{:012}", lock(&self.records).next_id());
        let signature = signature(&self.secret, &body);
        let request = self
            .http
            .post(url)
            .timeout(DELIVERY_DEADLINE)
            .header("content-type", "application/json")
            .header("user-agent", "GitHub-Hookshot/stand-in")
            .header("x-github-event", event)
            .header("x-github-delivery", &guid)
            .header("x-hub-signature-256", &signature);
        let status = request.body(body.clone()).send().await.map(|response| response.status().as_u16());
        let mut records = lock(&self.records);
        records.transcribe(|| {
            let text = String::from_utf8_lossy(&body);
            serde_json::json!({ "signed": text, "secret": self.secret, "signature": signature })
        });
        app::keep_delivery(&mut records, &guid, event, &body, status.as_ref().map_or(0, |status| *status));
        status
    }
}
