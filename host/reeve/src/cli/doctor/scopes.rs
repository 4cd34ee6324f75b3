//! What each built-in channel's credential may do, as far as its service tells.

use super::finding::{Check, Finding};
use anyhow::{Context, Result, ensure};
use reeve_runtime::{Service, ServiceRequest};
use serde_json::Value;

/// Each entry is one scope, or several with `|` between them, of which any will do.
struct Wanted {
    needed: &'static [&'static str],
    /// Without these, one feature is lost.
    useful: &'static [&'static str],
    fix: &'static str,
}

const GITHUB_TOKEN: Wanted = Wanted {
    needed: &["repo|public_repo"],
    useful: &["repo"],
    fix: "Add `repo` to the token, under Settings, Developer settings. `public_repo` serves public repositories.",
};
const GITHUB_APP: Wanted = Wanted {
    needed: &["issues:write", "pull_requests:write", "contents:read|contents:write"],
    useful: &["actions:read|actions:write", "checks:read|checks:write", "statuses:read|statuses:write"],
    fix: "Add them to the App's permissions, and accept the change in its installation.",
};
const SLACK: Wanted = Wanted {
    needed: &[
        "chat:write",
        "channels:history",
        "groups:history",
        "im:history",
        "mpim:history",
        "channels:read",
        "groups:read",
        "im:read",
        "mpim:read",
    ],
    useful: &["files:read", "im:write", "reactions:write", "users:read"],
    fix: "Add them to the bot's scopes under OAuth & Permissions, and install the app again.",
};
const FEISHU: Wanted = Wanted {
    needed: &[
        "im:message:send_as_bot|im:message",
        "im:message.p2p_msg:readonly|im:message.p2p_msg",
        "im:message.group_at_msg:readonly|im:message.group_at_msg|im:message.group_msg",
    ],
    useful: &[
        "im:chat:read|im:chat:readonly|im:chat",
        "im:message:readonly|im:message",
        "im:message.group_msg",
        "im:message.reactions:write_only|im:message",
    ],
    fix: "Add them under Permissions & Scopes, and publish a new version of the app.",
};

pub struct Asking<'a> {
    pub check: Check,
    pub service: &'a dyn Service,
    pub table: &'a toml::Table,
}

struct Answer {
    body: Value,
    /// As GitHub and Slack list them in a header.
    scopes: Option<Vec<String>>,
}

impl Asking<'_> {
    /// `people` are the team's ids on this channel.
    pub async fn of(&self, plugin: &str, people: &[&str]) -> Result<Vec<Finding>> {
        Ok(match plugin {
            "github" if self.table.contains_key("app_id") => vec![self.github_app().await?],
            "github" => self.forge_token(people).await?,
            "slack" => {
                let held = self.ask("POST", "/auth.test", "token").await?.scopes;
                vec![self.compare(&held.context("Slack listed none")?, &SLACK)]
            }
            "feishu" => vec![self.feishu().await?],
            _ => vec![self.check.note("an installed plugin does not report scopes")],
        })
    }

    async fn github_app(&self) -> Result<Finding> {
        let app = self.ask("GET", "/app", "app").await?.body;
        let permissions = app["permissions"].as_object().context("GitHub listed no permissions")?;
        let held =
            permissions.iter().map(|(name, level)| format!("{name}:{}", level.as_str().unwrap_or_default()));
        let mut finding = self.compare(&held.collect::<Vec<_>>(), &GITHUB_APP);
        finding.detail += "; these are the App's, and its installation may have yet to accept a change";
        Ok(finding)
    }

    async fn forge_token(&self, people: &[&str]) -> Result<Vec<Finding>> {
        let Answer { body: user, scopes } = self.ask("GET", "/user", "token").await?;
        let is_gitea = user.get("username").is_some();
        let mut findings = vec![match scopes {
            Some(held) => self.compare(&held, &GITHUB_TOKEN),
            None if is_gitea => self.check.note(
                "Gitea does not report a token's scopes; only a reply shows write:issue, and only a pull request \
                 write:repository",
            ),
            None => self.check.note(
                "GitHub does not report a fine-grained token's permissions; only a reply shows that it may write",
            ),
        }];
        if people.contains(&user["id"].to_string().as_str()) {
            findings.push(self.check.failed(
                format!(
                    "the token is that of {}, who is one of [people], and Reeve ignores its own account",
                    user["login"]
                ),
                "Give Reeve an account of its own, and use that account's token.",
            ));
        }
        let watched = self.table.get("repositories").and_then(toml::Value::as_array).into_iter().flatten();
        for name in watched.filter_map(toml::Value::as_str).map(str::trim) {
            let path = format!("/repos/{name}/issues?per_page=1&limit=1");
            if let Err(error) = self.ask("GET", &path, "token").await {
                findings.push(self.check.failed(
                    format!("cannot read the issues of {name}: {error:#}"),
                    "Give the token write:issue on Gitea, or Issues and Pull requests on GitHub.",
                ));
            }
        }
        Ok(findings)
    }

    async fn feishu(&self) -> Result<Finding> {
        let answer = self.ask("GET", "/open-apis/application/v6/scopes", "tenant").await?.body;
        let all = answer["data"]["scopes"].as_array().context("Feishu listed none")?;
        let granted = all.iter().filter(|scope| scope["grant_status"] == 1 && scope["scope_type"] != "user");
        let held: Vec<String> =
            granted.filter_map(|scope| Some(scope["scope_name"].as_str()?.into())).collect();
        Ok(self.compare(&held, &FEISHU))
    }

    fn compare(&self, held: &[String], wanted: &Wanted) -> Finding {
        let lacking = |entries: &[&'static str]| {
            let is_held = |entry: &str| entry.split('|').any(|scope| held.iter().any(|it| it == scope));
            let lacking = entries.iter().filter(|entry| !is_held(entry));
            lacking.filter_map(|entry| entry.split('|').next()).collect::<Vec<_>>().join(", ")
        };
        match (lacking(wanted.needed).as_str(), lacking(wanted.useful).as_str()) {
            ("", "") => self.check.ok("it has all that Reeve uses"),
            ("", useful) => self.check.warning(format!("some features need {useful}"), wanted.fix),
            (needed, _) => self.check.failed(format!("it lacks {needed}"), wanted.fix),
        }
    }

    async fn ask(&self, method: &str, path: &str, credential: &str) -> Result<Answer> {
        let (method, path, credential) = (method.into(), path.into(), Some(credential.into()));
        let request = ServiceRequest { method, path, headers: Vec::new(), body: Vec::new(), credential };
        let response = self.service.send(request).await?;
        ensure!(response.status == 200, "the service answered {}", response.status);
        let listed = response.headers.iter().find(|(name, _)| name == "x-oauth-scopes");
        Ok(Answer {
            scopes: listed.map(|(_, list)| list.split(',').map(|scope| scope.trim().into()).collect()),
            body: serde_json::from_slice(&response.body).context("its answer is not JSON")?,
        })
    }
}
