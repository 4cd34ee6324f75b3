//! A team on a real Gitea, with a worker that waits for the test to give each turn.

use crate::{
    channels::gitea::{
        forge::{APP, Forge, Route},
        server::User,
    },
    colleague::stage::*,
    rig::*,
};
use reeve_standins::model::{Reply, Request};
use serde_json::{Value, json};
use std::ops::Deref;

pub const PRODUCT: &str = "echo $(($1 * $2))\n";
pub const FEATURE_BRANCHES: &str = r#"
[[rules]]
effect = "allow"
roles = ["member"]
actions = ["publish"]
branches = ["feature/*"]
"#;

pub struct Team {
    forge: Forge,
    turns: Turns,
}

impl Deref for Team {
    type Target = Forge;

    fn deref(&self) -> &Forge {
        &self.forge
    }
}

/// Delegates each message, with its words such as `branch=main` as arguments. It puts reports in its own words,
/// and keeps only their first line.
pub fn router(request: &Request) -> Option<Reply> {
    Some(request.cards().into_iter().fold(Reply::default(), |reply, card| {
        if card.is_report() {
            return reply
                .and_call("reply", json!({ "trigger": card.trigger, "text": card.text.lines().next() }));
        }
        let mut arguments = json!({ "trigger": card.trigger, "title": "A scripted title" });
        for (name, value) in card.text.split_whitespace().filter_map(|word| word.split_once('=')) {
            arguments[name] = value.parse::<u64>().map_or(value.into(), Into::into);
        }
        reply.and_call("delegate", arguments)
    }))
}

impl Team {
    /// `more` is added to the policy.
    pub async fn start(more: &str) -> Self {
        let config = "[workers.reviewer]\nplugin = \"reviewer\"".into();
        let (turns, policy) = (Turns::default(), Some(format!("{POLICY}{more}")));
        let setup = Setup { policy, config, ..Setup::default() };
        Self { forge: Forge::start_with(Route::Webhooks, setup, turns.script(router)).await, turns }
    }

    pub fn worker<'a>(&'a self, about: &'a str) -> Part<'a> {
        self.turns.worker(about)
    }

    pub async fn restart_with(&mut self, old: &str, new: &str) {
        let world = &mut self.forge.world;
        world.stop().await;
        world.write("reeve.toml", &world.read("reeve.toml").replace(old, new));
        world.up().await;
    }

    /// Returns its number.
    pub async fn issue(&self, body: &str) -> u64 {
        let issue = self.member_does("POST", "/issues", json!({ "title": "An issue", "body": body })).await;
        issue["number"].as_u64().unwrap()
    }

    pub async fn comment(&self, number: u64, body: &str) {
        self.member_does("POST", &format!("/issues/{number}/comments"), json!({ "body": body })).await;
    }

    pub async fn hears(&self, number: u64, text: &str) {
        self.reeve_has_said(&format!("/issues/{number}/comments"), text).await;
    }

    /// Has a task fix `total.sh` and open pull request 2, for issue 1. Returns the task.
    pub async fn fix_in_a_pull_request(&self, request: &str) -> String {
        self.issue(&format!("@reeve-bot {request}")).await;
        let worker = self.worker(request);
        let task = worker.task().await;
        worker.fixes().await;
        has(&worker.proposes().await, "/owner/app/pulls/2");
        task
    }

    pub async fn pull(&self, number: u64) -> Value {
        self.read(&format!("/pulls/{number}")).await
    }

    pub async fn merge(&self, number: u64, style: &str) {
        let path = format!("{APP}/pulls/{number}/merge");
        until("Gitea has merged it", async || {
            (self.gitea.try_api(&self.member, "POST", &path, json!({ "Do": style })).await.0 == 200)
                .then_some(())
        })
        .await;
    }
}

/// What people do with git, in a clone of their own.
impl Forge {
    fn address(&self, user: &User, owner: &str) -> String {
        self.gitea.url.replace("://", &format!("://{}:{}@", user.name, user.token))
            + &format!("/{owner}/app.git")
    }

    /// Once it has all that the server has now.
    pub fn server_git(&self, arguments: &[&str]) -> String {
        let (world, address) = (&self.world, self.address(&self.member, "owner"));
        world.git(&["init", "--quiet", "../theirs"]);
        let git =
            |arguments: &[&str]| world.git(&[&["-C", "../theirs", "-c", "http.proxy="], arguments].concat());
        git(&["fetch", "--quiet", "--prune", &address, "+refs/heads/*:refs/remotes/origin/*"]);
        git(arguments)
    }

    pub fn on_server(&self, branch: &str, path: &str) -> String {
        self.server_git(&["show", &format!("origin/{branch}:{path}")])
    }

    /// Commits one file on top of `from`, and pushes that as `branch` to the repository of `owner`.
    pub fn push(&self, (user, owner): (&User, &str), from: &str, branch: &str, (path, text): (&str, &str)) {
        self.server_git(&["checkout", "--quiet", "--detach", &format!("origin/{from}")]);
        self.world.write(&format!("theirs/{path}"), text);
        self.server_git(&["add", "."]);
        self.server_git(&["commit", "--quiet", "--message", &format!("Change {path}")]);
        self.server_git(&[
            "push",
            "--quiet",
            &self.address(user, owner),
            &format!("HEAD:refs/heads/{branch}"),
        ]);
    }

    pub fn member_pushes(&self, from: &str, branch: &str, file: (&str, &str)) {
        self.push((&self.member, "owner"), from, branch, file);
    }

    /// Returns its number. Gitea learns of a push through a queue.
    pub async fn propose(&self, user: &User, head: &str, body: &str) -> u64 {
        let pull = json!({ "head": head, "base": "main", "title": "A change", "body": body });
        until("Gitea has opened the pull request", async || {
            self.gitea.try_api(user, "POST", &format!("{APP}/pulls"), pull.clone()).await.1["number"].as_u64()
        })
        .await
    }

    /// The texts of Reeve's comments on lines, over all its reviews.
    pub async fn line_comments(&self, number: u64) -> Vec<(String, u64, String)> {
        let mut all = Vec::new();
        let reviews = self.read(&format!("/pulls/{number}/reviews")).await;
        for review in reviews.as_array().unwrap().iter().filter(|it| it["user"]["login"] == "reeve-bot") {
            let comments = self.read(&format!("/pulls/{number}/reviews/{}/comments", review["id"])).await;
            all.extend(comments.as_array().unwrap().iter().map(|it| {
                let text = it["body"].as_str().unwrap().rsplit("-->").next().unwrap().trim();
                (it["path"].as_str().unwrap().into(), it["position"].as_u64().unwrap(), text.into())
            }));
        }
        all
    }
}

impl Part<'_> {
    pub async fn commits(&self, path: &str, text: &str) {
        has(
            &self.run(&format!("echo '{text}' > {path} && git add . && git commit -qm {path}")).await,
            "Exit status 0",
        );
    }

    pub async fn publishes(&self) -> String {
        self.call("publish", json!({})).await
    }
}
