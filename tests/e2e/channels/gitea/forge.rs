//! A world whose repository and channel are on Gitea, set up as `docs/channels/gitea.md` says.

use super::server::{Gitea, PASSWORD, User};
use crate::rig::*;
use reeve_standins::model::{Reply, Request};
use serde_json::{Value, json};
use std::collections::BTreeMap;

pub const APP: &str = "/repos/owner/app";

#[derive(Clone, Copy, PartialEq)]
pub enum Route {
    Webhooks,
    Polling,
    Both,
}

pub struct Forge {
    pub world: World,
    pub gitea: Gitea,
    pub owner: User,
    pub member: User,
}

impl Forge {
    pub async fn start(route: Route, script: impl Fn(Request) -> Reply + Send + Sync + 'static) -> Self {
        Self::start_with(route, Setup::default(), move |request| std::future::ready(script(request))).await
    }

    /// The policy's workspace gets its remote in place of its `visibility`.
    pub async fn start_with<F>(
        route: Route,
        setup: Setup,
        script: impl Fn(Request) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Reply> + Send + 'static,
    {
        let gitea = Gitea::start().await;
        // In this order they get the ids that the world's people have.
        let (owner, member) = (gitea.user("owner").await, gitea.user("member").await);
        let reeve = gitea.user_with_scopes("reeve-bot", "read:user,write:issue,write:repository").await;
        gitea.api(&owner, "POST", "/user/repos", json!({ "name": "app", "private": true })).await;
        for name in ["member", "reeve-bot"] {
            gitea
                .api(&owner, "PUT", &format!("{APP}/collaborators/{name}"), json!({ "permission": "write" }))
                .await;
        }

        let (url, polled) = (&gitea.url, "repositories = [\"owner/app\"]\npoll_seconds = 1");
        let workspace = format!(
            "remote = \"{url}/owner/app.git\"\ncredential = \"push\"\n\n[credentials.push]\n\
             secret.env = \"GITHUB_TOKEN\"\norigin = \"{url}\"\nuser = \"reeve-bot\""
        );
        let setup = Setup {
            channel: if route == Route::Webhooks { "" } else { polled }.into(),
            policy: setup.policy.map(|policy| policy.replace("visibility = \"team\"", &workspace)),
            env: vec![("GITHUB_TOKEN".into(), reeve.token)],
            ..setup
        };
        warm_cache().await;
        let mut world = World::prepare(setup, script).await;
        let config = world.read("reeve.toml").replace(world.github.url(), &format!("{url}/api/v1"));
        let unset = if route == Route::Polling { "# webhook_secret" } else { "webhook_secret" };
        world.write("reeve.toml", &config.replace("webhook_secret", unset));
        let remote = url.replace("://", &format!("://owner:{}@", owner.token)) + "/owner/app.git";
        world.git(&["-c", "http.proxy=", "push", "--quiet", &remote, "main"]);
        // Gitea hears of a push through a queue. Until then it has the repository down as empty, with no `/pulls`.
        until("Gitea has seen the push", async || {
            (gitea.api(&owner, "GET", APP, Value::Null).await["empty"] == false).then_some(())
        })
        .await;
        world.up().await;

        if route != Route::Polling {
            let hook = json!({
                "type": "gitea",
                "active": true,
                "events": ["issues", "pull_request", "status"],
                "config": { "url": world.hook(), "content_type": "json", "secret": WEBHOOK_SECRET },
            });
            gitea.api(&owner, "POST", &format!("{APP}/hooks"), hook).await;
        }
        Self { world, gitea, owner, member }
    }

    /// `path` is below the repository.
    pub async fn member_does(&self, method: &str, path: &str, body: Value) -> Value {
        self.gitea.api(&self.member, method, &format!("{APP}{path}"), body).await
    }

    pub async fn read(&self, path: &str) -> Value {
        self.member_does("GET", path, Value::Null).await
    }

    pub async fn reeve_has_said(&self, comments: &str, text: &str) {
        until(&format!("Reeve said: {text}"), async || self.comment_by_reeve(comments, text).await).await;
    }

    /// In the review thread on the first line of `total.sh`.
    pub async fn reeve_has_said_on_the_line(&self, text: &str) {
        let comment = until(&format!("Reeve said on a line: {text}"), async || {
            let latest = self.read("/pulls/2/reviews").await.as_array()?.last()?["id"].clone();
            self.comment_by_reeve(&format!("/pulls/2/reviews/{latest}/comments"), text).await
        })
        .await;
        assert_eq!((&comment["path"], &comment["position"]), (&json!("total.sh"), &json!(1)));
    }

    async fn comment_by_reeve(&self, comments: &str, text: &str) -> Option<Value> {
        let is_it =
            |it: &&Value| it["user"]["login"] == "reeve-bot" && it["body"].as_str().unwrap().contains(text);
        self.read(comments).await.as_array()?.iter().find(is_it).cloned()
    }

    /// The API has no way to answer within a review thread.
    pub async fn member_answers_in_the_browser(&self, review: &Value, text: &str) {
        let mut cookies = BTreeMap::new();
        self.browse(&mut cookies, "/user/login", &[("user_name", "member"), ("password", PASSWORD)]).await;
        self.browse(&mut cookies, "/owner/app/pulls/2", &[]).await;
        let (csrf, review) = (cookies["_csrf"].clone(), review.to_string());
        let form = [
            ("_csrf", csrf.as_str()),
            ("origin", "timeline"),
            ("path", "total.sh"),
            ("side", "proposed"),
            ("line", "1"),
            ("single_review", "true"),
            ("reply", &review),
            ("content", text),
        ];
        self.browse(&mut cookies, "/owner/app/pulls/2/files/reviews/comments", &form).await;
    }

    pub async fn browse(&self, cookies: &mut BTreeMap<String, String>, path: &str, form: &[(&str, &str)]) {
        let method = if form.is_empty() { reqwest::Method::GET } else { reqwest::Method::POST };
        let known: Vec<_> = cookies.iter().map(|(name, value)| format!("{name}={value}")).collect();
        let request = self.gitea.http.request(method, format!("{}{path}", self.gitea.url));
        let request = request.header("cookie", known.join("; "));
        let request = request.header("content-type", "application/x-www-form-urlencoded");
        let body = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(form).finish();
        let response = request.body(body).send().await.unwrap().error_for_status().unwrap();
        for cookie in response.headers().get_all("set-cookie") {
            let (name, value) = cookie.to_str().unwrap().split(';').next().unwrap().split_once('=').unwrap();
            cookies.insert(name.into(), value.into());
        }
    }
}
