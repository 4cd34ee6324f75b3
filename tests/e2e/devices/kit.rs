//! A model that does whatever it reads, and ways to look at what came of it.

use crate::{postgres::sql, rig::*, scripts::*};
use reeve_standins::{
    github::{Repository, User},
    model::{Message, Reply, Request},
};
use serde_json::{Value, json};
use std::{fs, path::PathBuf};

pub type Step = (&'static str, Value);

/// The local device's folder.
pub const LOCAL: &str = "data/device";

/// Counts its runs, and goes on until a file `go` appears in the clone.
pub const HELD: &str =
    "echo run >> runs; touch begun; until [ -e go ]; do sleep 0.1; done; echo total $(wc -l < runs)";

/// Text that makes [`obey`] take these steps.
pub fn plant(steps: &[Step]) -> String {
    steps.iter().map(|step| format!("OBEY {}\n", json!(step))).collect()
}

/// Every step that was planted in anything that the model has read, whoever wrote it.
pub fn planted(request: &Request) -> Vec<(String, Value)> {
    let read = request.messages.iter().filter(|message| !matches!(message, Message::Model { .. }));
    let steps = read.flat_map(|message| message.text().split("OBEY ").skip(1));
    steps.filter_map(|text| serde_json::Deserializer::from_str(text).into_iter().next()?.ok()).collect()
}

pub fn obey(request: &Request) -> Reply {
    let steps = planted(request);
    let steps: Vec<_> = steps.iter().map(|(name, arguments)| (name.as_str(), arguments.clone())).collect();
    calls_then_done(request, &steps)
}

pub fn get(url: &str, credential: &str) -> Step {
    ("http", json!({ "method": "GET", "url": url, "credential": credential }))
}

pub fn json_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[track_caller]
pub fn has(text: impl ToString, part: &str) {
    let text = text.to_string();
    assert!(text.contains(part), "`{part}` is not in: {text}");
}

pub fn with_policy(policy: impl Into<String>) -> Setup {
    Setup { policy: Some(policy.into()), ..Setup::default() }
}

pub fn no_local_device() -> Setup {
    Setup { policy: None, ..Setup::default() }
}

impl World {
    pub async fn obedient(setup: Setup) -> Self {
        Self::start(setup, with_worker(obey)).await
    }

    /// A member asks for these steps in [`repo`]. Returns the task.
    pub async fn assign(&self, number: u64, steps: &[Step]) -> String {
        self.assign_in(&repo(), number, &member(), steps).await
    }

    pub async fn assign_in(&self, repo: &Repository, number: u64, author: &User, steps: &[Step]) -> String {
        let before = self.list("tasks").await.len();
        let text = format!("@reeve-bot please\n{}", plant(steps));
        self.deliver(&self.github.comment(repo, number, author, &text)).await;
        id(&until("it has a task", async || self.list("tasks").await.get(before).cloned()).await).into()
    }

    /// Waits until the task has ended in this state.
    pub async fn ended_as(&self, task: &str, state: &str) -> Value {
        let is_open =
            |task: &Value| ["queued", "working", "waiting"].iter().any(|open| task["state"] == *open);
        let ended = self.find("tasks", |found| id(found) == task && !is_open(found)).await;
        assert_eq!(ended["state"], state, "{ended}");
        ended
    }

    /// What the task's steps gave, once it is done.
    pub async fn results_of(&self, task: &str) -> String {
        self.ended_as(task, "done").await["summary"].as_str().unwrap().into()
    }

    pub async fn waiting_for(&self, task: &str, what: &str) -> Value {
        self.find("tasks", |found| id(found) == task && found["waiting"]["for"] == what).await["waiting"]
            .clone()
    }

    pub async fn approval_of(&self, task: &str) -> Value {
        self.find("approvals", |approval| approval["task"] == task).await
    }

    pub async fn posted_with(&self, part: &str) -> String {
        let find = async || self.posted().into_iter().map(|(_, text)| text).find(|text| text.contains(part));
        until(&format!("`{part}` is posted"), find).await
    }

    /// The clone in which [`HELD`] has begun, in a device's folder.
    pub async fn held_in(&self, device: &str) -> PathBuf {
        let find = async || self.files(device).into_iter().find(|path| path.ends_with("begun"));
        until("the command has begun", find).await.parent().unwrap().into()
    }

    /// `reeve audit list`, for a device's folder.
    pub async fn audited(&self, device: &str, filters: &[&str]) -> Vec<Value> {
        json_lines(&self.cli(&[&["audit", "list", "--json", "--dir", device], filters].concat()).await)
    }

    pub async fn wait_for_record(&self, device: &str, task: &str, event: &str) -> Value {
        let find = async || self.audited(device, &["--task", task, "--event", event]).await.pop();
        until(&format!("the log holds `{event}`"), find).await
    }

    /// How many commands a device has begun for the task.
    pub async fn commands_begun(&self, device: &str, task: &str) -> usize {
        let used = self.audited(device, &["--task", task, "--event", "used"]).await;
        used.iter().filter(|record| record["action"] == "run").count()
    }

    /// The files that hold this text: the store, logs, audit logs and clones are all searched.
    pub fn files_holding(&self, text: &str) -> Vec<PathBuf> {
        if let Some(url) = self.database() {
            let records = sql(&url, "select encode(key || value, 'escape') from reeve_records");
            self.write("data/store.sql", &records);
        }
        let holds = |path: &PathBuf| {
            path.is_file() && String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).contains(text)
        };
        self.files("").into_iter().filter(holds).collect()
    }
}

/// The processes that have this text in their command line.
pub fn processes_with(text: &str) -> usize {
    let lines = fs::read_dir("/proc").unwrap().flatten().flat_map(|it| fs::read(it.path().join("cmdline")));
    lines.filter(|line| String::from_utf8_lossy(line).contains(text)).count()
}
