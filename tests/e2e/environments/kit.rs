//! An owner with a repository and a registry, and a model that runs one command.

use crate::{rig::*, scripts::*};
use axum::{
    Router,
    http::{HeaderMap, StatusCode, Uri},
};
use reeve_standins::model::Request;
use std::{
    ops::Deref,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};
use tokio::{net::TcpListener, process::Command};

pub const WRITTEN: &str = "home/.config/reeve/policy.toml";
pub const TOKEN: &str = "dummy-registry-token";
/// Where `.ci/needs/toolchains.sh` puts them.
const TOOLS: [&str; 4] = ["go", "gradle", "node", "python"];

pub struct Owner {
    pub world: World,
    pub registry: String,
    downloads: Arc<AtomicUsize>,
}

impl Deref for Owner {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

impl Owner {
    /// A task runs `test`, and reports what it printed.
    pub async fn new(test: &'static str) -> Self {
        warm_cache().await;
        let script = with_worker(move |request| calls_then_done(request, &[run(test)]));
        let script = move |request: Request| match request.has_tool("confirm") {
            true => std::future::ready(crate::setup::kit::confirm(request)),
            false => std::future::ready(script(request)),
        };
        let world = World::prepare(Setup::default(), script).await;
        let (folder, downloads) = (world.path("registry"), Arc::<AtomicUsize>::default());
        let counted = downloads.clone();
        let serve = move |uri: Uri, headers: HeaderMap| {
            counted.fetch_add(1, Relaxed);
            let path = folder.join(uri.path().trim_start_matches('/'));
            let (page, file) = (std::fs::read(path.join("index.html")), std::fs::read(&path));
            let kind = if page.is_ok() { "text/html" } else { "application/octet-stream" };
            let is_open = !uri.path().starts_with("/private") || headers.contains_key("authorization");
            let found = page.or(file).ok().filter(|_| is_open).map(|bytes| ([("content-type", kind)], bytes));
            std::future::ready(found.ok_or(StatusCode::NOT_FOUND))
        };
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let registry = format!("http://{}", listener.local_addr().unwrap());
        tokio::spawn(axum::serve(listener, Router::new().fallback(serve)).into_future());
        let owner = Self { world, registry, downloads };
        owner.sh("mkdir -p ~/.cargo ../registry; ln -s $(dirname $(command -v cargo)) ~/.cargo/bin").await;
        owner
    }

    fn as_owner(&self, command: &mut Command) {
        let tools = TOOLS.map(|name| format!(":/opt/reeve-test/toolchains/{name}/bin")).concat();
        command.env("PATH", std::env::var("PATH").unwrap() + &tools).env("HOME", self.path("home"));
        let rustup = std::env::var_os("RUSTUP_HOME").map(Into::into);
        command
            .envs(rustup.or(dirs::home_dir().map(|home| home.join(".rustup"))).map(|it| ("RUSTUP_HOME", it)));
        command.current_dir(self.path("repo"));
    }

    /// In the repository. `$R` is the registry's origin, and `../registry` its folder.
    pub async fn sh(&self, script: &str) -> String {
        let mut bash = Command::new("bash");
        self.as_owner(bash.env_clear());
        bash.env("R", &self.registry)
            .env("WITH_TOKEN", self.registry.replace("//", &format!("//me:{TOKEN}@")));
        printed(bash.args(["-euc", script]).output().await.unwrap()).unwrap()
    }

    pub async fn commit(&self, script: &str) {
        self.sh(script).await;
        self.git(&["add", "--all"]);
        self.git(&["commit", "--quiet", "--allow-empty", "--message", "Add a project"]);
    }

    /// With the configuration that `init` writes. A failure gives all that it printed.
    pub async fn reeve(&self, arguments: &str) -> Result<String, String> {
        let mut reeve = self.bare_command();
        self.as_owner(reeve.env("OPENAI_API_KEY", "dummy").envs(self.env.clone()));
        let output = reeve.args(arguments.split_whitespace()).output().await.unwrap();
        let said = String::from_utf8_lossy(&output.stdout).into_owned();
        printed(output).map_err(|error| said + &error)
    }

    pub fn policy(&self) -> toml::Table {
        self.read(WRITTEN).parse().unwrap()
    }

    pub fn take_downloads(&self) -> usize {
        self.downloads.swap(0, Relaxed)
    }

    /// What the model was shown in a new task.
    pub async fn task(&self) -> String {
        let before = self.list("tasks").await.len();
        self.chat(&format!("conversation-{before}"), "Run the tests").await;
        until("the task is done", async || {
            self.list("tasks").await.get(before).filter(|task| task["state"] == "done").map(drop)
        })
        .await;
        self.worker_requests().last().unwrap().text()
    }
}

#[track_caller]
pub fn has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no `{part}` in:\n{text}");
    }
}
