//! An owner's machine: a repository, a policy, a dummy secret and a running daemon.

use crate::host::*;
use reeve_protocol::{Answer, Output};
use serde_json::Value;
use std::{
    fs::{self, File},
    ops::Deref,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};
use tokio::{io::AsyncWriteExt, process::Child, task::JoinHandle};

pub const SECRET: &str = "dummy-s3cret/for+tests~0123456789";
const DAEMON: &str = env!("CARGO_BIN_EXE_reeve-daemon");

pub const APP: &str = "[workspaces.app]\npath = 'app'\n";
pub const WORK: &str = "
[[rules]]
name = 'work'
effect = 'allow'
roles = ['member']
actions = ['read', 'write', 'run', 'publish']
";

/// A rule for members, named after its effect.
pub fn rule(effect: &str, action: &str, rest: &str) -> String {
    let head = format!("name = '{effect} {action}'\neffect = '{effect}'\nactions = ['{action}']");
    format!("\n[[rules]]\n{head}\nroles = ['member']\n{rest}\n")
}

pub fn credential(name: &str, origin: &str, rest: &str) -> String {
    let header = "header = 'Authorization: Bearer {secret}'";
    format!("\n[credentials.{name}]\nsecret = {{ file = 'token' }}\norigin = '{origin}'\n{header}\n{rest}\n")
}

fn command(folder: &Path, script: &str) -> Command {
    let mut command = Command::new("sh");
    command.args(["-ec", script]).current_dir(folder).env_clear();
    command.env("PATH", std::env::var_os("PATH").unwrap()).env("HOME", folder).env("DAEMON", DAEMON);
    for role in ["AUTHOR", "COMMITTER"] {
        command
            .env(format!("GIT_{role}_NAME"), "owner")
            .env(format!("GIT_{role}_EMAIL"), "owner@example.com");
    }
    command
}

fn finish(mut command: Command) -> Result<String, String> {
    let output = command.output().unwrap();
    let text = |bytes| String::from_utf8_lossy(bytes).trim_end().to_owned();
    if output.status.success() { Ok(text(&output.stdout)) } else { Err(text(&output.stderr)) }
}

/// What `reeve-daemon` printed, or what it complained of.
pub fn cli(folder: &Path, arguments: &str) -> Result<String, String> {
    finish(command(folder, &format!("exec \"$DAEMON\" {arguments}")))
}

pub fn json_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[track_caller]
pub fn has(text: impl AsRef<str>, part: &str) {
    assert!(text.as_ref().contains(part), "no `{part}` in: {}", text.as_ref());
}

pub struct Rig {
    daemon: Option<Child>,
    pub host: Host,
    pub top: PathBuf,
    _folder: tempfile::TempDir,
}

impl Deref for Rig {
    type Target = Host;

    fn deref(&self) -> &Host {
        &self.host
    }
}

impl Rig {
    /// With no policy and no daemon yet.
    pub async fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let top = folder.path().canonicalize().unwrap();
        let rig = Self { daemon: None, host: Host::start().await, top, _folder: folder };
        rig.sh(&format!(
            "echo '{SECRET}' > token; git init -q -b main app; cd app; mkdir -p src docs/guide secrets
            echo code > src/a.txt; echo words > docs/guide/a.txt; echo hidden words > secrets/a.txt
            git add .; git commit -qm first"
        ));
        rig
    }

    /// `rules` follow the workspace `app`.
    pub async fn with(rules: &str) -> Self {
        let mut rig = Self::new().await;
        rig.set_rules(rules);
        rig.start().await;
        rig
    }

    pub fn set_rules(&self, rules: &str) {
        fs::write(self.top.join("draft"), format!("{APP}{rules}")).unwrap();
        fs::rename(self.top.join("draft"), self.top.join("policy.toml")).unwrap();
    }

    pub async fn start(&mut self) {
        self.start_after(":").await;
    }

    /// `prelude` runs in the shell that becomes the daemon.
    pub async fn start_after(&mut self, prelude: &str) {
        self.spawn(prelude, "--supervised").await;
        self.connected().await;
    }

    /// As on a machine other than the host's.
    pub async fn start_joined(&mut self) {
        let join = format!("\"$DAEMON\" join '{}' --dir device", self.invitation);
        let top = self.top.clone();
        tokio::task::spawn_blocking(move || finish(command(&top, &join))).await.unwrap().unwrap();
        until(|| !self.host.is_connected()).await;
        self.spawn(":", "").await;
        self.connected().await;
    }

    async fn connected(&mut self) {
        tokio::select! {
            _ = self.host.peer() => {}
            _ = self.daemon.as_mut().unwrap().wait() => panic!("{}", self.sh("cat daemon.log")),
        }
    }

    /// Gives the daemon's complaint.
    pub async fn fail_to_start(&mut self) -> String {
        self.spawn(":", "--supervised").await;
        assert!(!soon(self.daemon.as_mut().unwrap().wait()).await.unwrap().success());
        self.sh("tail -1 daemon.log")
    }

    async fn spawn(&mut self, prelude: &str, options: &str) {
        let line = format!("{prelude}; exec \"$DAEMON\" run --policy policy.toml --dir device {options}");
        let log = File::options().create(true).append(true).open(self.top.join("daemon.log")).unwrap();
        let mut daemon = tokio::process::Command::from(command(&self.top, &line));
        daemon.env("RUST_LOG", "debug").stdin(Stdio::piped()).stderr(log).kill_on_drop(true);
        let mut daemon = daemon.spawn().unwrap();
        // Waiting for a child closes its input, which would end a supervised daemon.
        let mut input = daemon.stdin.take().unwrap();
        input.write_all(format!("{}\n", self.invitation).as_bytes()).await.unwrap();
        tokio::spawn(async move {
            std::future::pending::<()>().await;
            drop(input)
        });
        self.daemon = Some(daemon);
    }

    pub async fn end(&mut self, signal: &str) {
        let (peer, mut daemon) = (self.peer().await, self.daemon.take().unwrap());
        self.sh(&format!("kill -{signal} {}", daemon.id().unwrap()));
        soon(daemon.wait()).await.unwrap();
        soon(peer.closed()).await;
    }

    pub async fn crash_and_restart(&mut self) {
        self.end("KILL").await;
        self.start().await;
    }

    /// Runs as the owner would, with no sandbox.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        finish(command(&self.top, script)).unwrap()
    }

    pub fn cli(&self, arguments: &str) -> Result<String, String> {
        cli(&self.top, &format!("{arguments} --dir device"))
    }

    pub fn records(&self, filter: &str) -> Vec<Value> {
        json_lines(&self.cli(&format!("audit list --json {filter}")).unwrap())
    }

    pub fn in_clone(&self, task: &Task, file: &str) -> PathBuf {
        self.top.join("device/work/clones").join(&task.open.task).join("clone").join(file)
    }

    /// Starts a command whose detached grandchild appends to a file for ever.
    pub async fn busy(&self, task: &Task, id: &str) -> Busy {
        let script = format!(
            "exec 9> {id}.lock; flock 9; (setsid sh -c 'while :; do echo x >> {id}.beat; sleep 0.1; done' &); sleep 600"
        );
        let answer = task.begin(id, run(&script));
        let beat = self.in_clone(task, &format!("{id}.beat"));
        until(|| beat.exists() || answer.is_finished()).await;
        let busy = Busy { answer, lock: File::open(beat.with_extension("lock")).unwrap() };
        assert!(busy.is_running());
        busy
    }

    /// Looks in every reply, the daemon's own log, and every file in the device's folder.
    pub fn assert_unseen(&self, secret: &str) {
        let mut seen = String::new();
        for reply in self.replies() {
            seen += &String::from_utf8(reply.encode()).unwrap();
            if let Answer::Acted(reeve_protocol::Outcome::Done(Output::Http(response))) = reply.answer {
                seen += &String::from_utf8_lossy(&response.body.0);
            }
        }
        fs::write(self.top.join("replies"), seen).unwrap();
        let base64 = |text: &str| data_encoding::BASE64_NOPAD.encode(text.as_bytes());
        let hex = data_encoding::HEXLOWER.encode(secret.as_bytes());
        for form in [secret, &base64(secret), &base64(&format!("reeve:{secret}")), &hex] {
            let search = format!("grep -rlF -- '{form}' replies daemon.log device || [ $? = 1 ]");
            assert_eq!(self.sh(&search), "", "these hold {form}");
        }
    }
}

pub struct Busy {
    pub answer: JoinHandle<Option<Answer>>,
    lock: File,
}

impl Busy {
    /// Each of its processes holds the lock, so this needs no waiting.
    pub fn is_running(&self) -> bool {
        self.lock.try_lock().is_err()
    }

    pub async fn assert_ended(self) {
        assert!(!self.is_running());
        let Some(Answer::Acted(outcome)) = self.answer.await.unwrap() else { panic!("no answer") };
        failed(outcome, "stopped before it ended");
    }
}
