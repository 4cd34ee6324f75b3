//! The second half of publishing: send a staged commit from the vault. The clone plays no part.

use super::{
    Checkout, RECORD, Staged, blocking,
    export::MAX_EXPORT,
    git::Git,
    stage::{PUBLISHED, staged_ref, uncommitted_note},
};
use crate::private_file;
use anyhow::{Context, Result, anyhow, ensure};
use reeve_protocol::Output;
use std::{fs::File, path::PathBuf};
use url::Url;

#[derive(Clone)]
pub enum Destination {
    /// The broker's loopback entrance, which stands for the remote and adds its credential.
    /// `header` (`Name: value`) goes with each request, and unlike the URL is in no process's arguments.
    Remote { url: Url, header: Option<String> },
    /// A branch in the owner's repository.
    Branch,
    /// All of the task's commits, replacing the file.
    Patch { file: PathBuf },
}

impl Checkout {
    /// Sends exactly `staged.commit` to the task's own branch, never by force. Repeating it is harmless.
    pub async fn push(&self, staged: &Staged, destination: &Destination) -> Result<Output> {
        let (commit, branch) = (&staged.commit, self.branch());
        ensure!(staged.branch == branch, "this task can publish only to {branch}");
        self.check_id(commit)?;
        let record = File::open(self.folder.join(RECORD))?;
        let _one_at_a_time = blocking(move || Ok(record.lock().map(|()| record)?)).await?;

        let git = || Git::own(&self.vault());
        let is_staged = git().args(["show-ref", "--quiet", "--verify", &staged_ref(commit)]).holds().await?;
        ensure!(is_staged, "this task never staged {commit}");
        self.check_ancestry(&git, commit, self.last_published().await?.as_deref()).await?;

        let refspec = format!("{}:refs/heads/{branch}", staged_ref(commit));
        let place = match destination {
            Destination::Remote { url, header } => {
                self.push_to_remote(url, header.as_deref(), &refspec).await?;
                format!("the branch {branch} on the remote")
            }
            Destination::Branch => {
                self.fetch_into_source(&refspec).await?;
                format!("the branch {branch} in the owner's repository, not on any remote")
            }
            Destination::Patch { file } => {
                let (patch, target) = (self.patch(commit).await?, file.clone());
                blocking(move || Ok(private_file::write(&target, &patch)?)).await?;
                format!("the patch {} on the owner's device", file.display())
            }
        };
        git().args(["update-ref", PUBLISHED, commit]).run().await?;
        let summary = format!("Published {commit} as {place}.{}", uncommitted_note(&staged.uncommitted));
        Ok(Output::Publish { commit: commit.clone(), branch, summary, base: None, released: false })
    }

    async fn push_to_remote(&self, entrance: &Url, header: Option<&str>, refspec: &str) -> Result<()> {
        let is_loopback = entrance.scheme() == "http" && entrance.host_str() == Some("127.0.0.1");
        ensure!(is_loopback, "a push must go through the broker");
        let settings = [
            ("remote.entrance.url", entrance.as_str()),
            ("http.extraHeader", header.unwrap_or_default()),
            ("http.followRedirects", "false"),
            ("http.lowSpeedLimit", "1"),
            ("http.lowSpeedTime", "300"),
            ("advice.pushUpdateRejected", "false"),
        ];
        let mut git = Git::own(&self.vault()).env("GIT_ALLOW_PROTOCOL", "http");
        for (index, (key, value)) in settings.iter().enumerate() {
            git = git
                .env(&format!("GIT_CONFIG_KEY_{index}"), key)
                .env(&format!("GIT_CONFIG_VALUE_{index}"), value);
        }
        let git = git.env("GIT_CONFIG_COUNT", settings.len().to_string());
        let Err(error) = git.args(["push", "--quiet", "entrance", refspec]).run().await else {
            return Ok(());
        };
        let complaint = format!("{error:#}").replace(entrance.as_str().trim_end_matches('/'), "the remote");
        let cause = if complaint.contains("could not read Username") {
            "the remote did not accept the device's credential"
        } else if complaint.contains("[rejected]") {
            "somebody else has changed the branch on the remote, and a push never overwrites"
        } else {
            "the push failed"
        };
        Err(anyhow!(complaint).context(cause))
    }

    /// A fetch, since a push would start a second git there that runs the repository's hooks.
    async fn fetch_into_source(&self, refspec: &str) -> Result<()> {
        Git::owners(&self.record.source)
            .args(["fetch", "--no-tags", "--no-prune", "--no-write-fetch-head", "--no-recurse-submodules"])
            .args([self.vault()])
            .args([refspec])
            .run()
            .await
            .context("cannot update the branch in the owner's repository, which may have moved it or checked it out")?;
        Ok(())
    }

    /// For `git am`; or, since that format cannot hold a merge, one diff for `git apply`.
    async fn patch(&self, commit: &str) -> Result<Vec<u8>> {
        let git = || Git::bounded(&self.vault()).max_output(MAX_EXPORT);
        let range = format!("{}..{commit}", self.base());
        if git().args(["rev-list", "--merges", &range]).run().await?.is_empty() {
            git().args(["format-patch", "--stdout", "--binary", &range]).run().await
        } else {
            git().args(["diff-tree", "--binary", "--patch", self.base(), commit]).run().await
        }
    }
}
