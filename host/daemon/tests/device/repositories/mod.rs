//! Where a task's code comes from and where its commits go, with a real git server.

mod fetching;
mod hostile;
mod large_files;
mod local_work;
mod pull_requests;
mod resuming;
mod submodules;

use crate::{host::*, publish::remote, rig::*, server::Server};
use reeve_protocol::*;
use std::ops::Deref;

/// The owner's checkout `app`, the server's `remote.git`, and a colleague's checkout `theirs`.
pub struct Forge {
    rig: Rig,
    server: Server,
}

impl Deref for Forge {
    type Target = Rig;

    fn deref(&self) -> &Rig {
        &self.rig
    }
}

impl Forge {
    async fn new() -> Self {
        let mut rig = Rig::new().await;
        let server = Server::start(&rig).await;
        rig.sh(&format!(
            "git clone -q --bare app remote.git; git clone -q remote.git theirs
            cd app; git remote add origin ../remote.git; git fetch -q; git branch -qu origin/main
            git remote set-url origin {}",
            server.url("/remote.git")
        ));
        rig.set_rules(&remote(&server, ""));
        rig.start().await;
        Self { rig, server }
    }

    /// `top` goes before every table, `workspace` into the workspace's, and `rules` at the end.
    fn set_policy(&self, top: &str, workspace: &str, rules: &str) {
        let policy = format!("{top}\n{APP}{}{rules}", remote(&self.server, workspace));
        std::fs::write(self.top.join("draft"), policy).unwrap();
        self.sh("mv draft policy.toml");
    }

    /// The colleague changes a file on `branch`, which starts at `main` if it is new. Gives the commit.
    fn push(&self, branch: &str, file: &str) -> String {
        self.push_to(branch, file, &format!("refs/heads/{branch}"))
    }

    fn push_to(&self, branch: &str, file: &str, destination: &str) -> String {
        self.sh(&format!(
            "cd theirs; git fetch -q --prune
            git checkout -q --detach $(git rev-parse -q --verify origin/{branch} || echo origin/main)
            mkdir -p $(dirname {file}); echo 'from {branch}' >> {file}; git add .; git commit -qm 'Theirs on {branch}'
            git push -q origin +HEAD:{destination}; git rev-parse HEAD"
        ))
    }

    fn on_server(&self, branch: &str) -> String {
        self.sh(&format!("git -C remote.git for-each-ref --format='%(objectname)' refs/heads/{branch}"))
    }

    async fn open_at(&self, task: &str, target: Target) -> Result<Task, String> {
        self.try_open(Open { start: Start { target, ..Start::default() }, ..opening(task) }).await
    }
}

fn pull_request(branch: Option<&str>) -> Target {
    Target::PullRequest {
        reference: "refs/pull/7/head".into(),
        branch: branch.map(Into::into),
        base: "main".into(),
    }
}

impl Task {
    fn info(&self) -> &CloneInfo {
        self.opened.clone.as_ref().unwrap()
    }

    fn notes(&self) -> String {
        self.info().notes.join("\n")
    }

    /// Gives the branch, and the base for a pull request.
    async fn publish(&self) -> (String, Option<String>) {
        let Output::Publish { branch, base, .. } = done(self.act(Action::Publish).await) else { panic!() };
        (branch, base)
    }

    async fn fetch(&self) -> String {
        let Output::Fetch { summary, .. } = done(self.act(Action::Fetch).await) else { panic!() };
        summary
    }

    /// Whether any command of its could read this object.
    async fn can_read(&self, object: &str) -> bool {
        self.sh(&format!("if git cat-file -e {object} 2>/dev/null; then echo yes; fi")).await == "yes"
    }
}
