//! The first half of publishing: take the task's commits into the vault, and find out what they are.

use super::{
    Checkout, Ran,
    export::MAX_EXPORT,
    git::{self, Git},
    tree,
};
use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use std::{collections::BTreeSet, fs, path::Path};

const MAX_COMMITS: usize = 1000;
const MAX_PATHS: usize = 50_000;
const MAX_UNCOMMITTED: usize = 20;
pub(super) const PUBLISHED: &str = "refs/reeve/published";

const SCRIPT: &str = r#"commit=$(git rev-parse --verify 'HEAD^{commit}')
    echo $commit >"$out/commit"
    git status --porcelain -z --no-renames --untracked-files=normal >"$out/status"
    printf '%s\n' $commit ^$base | git pack-objects --quiet --revs --stdout >"$out/pack""#;

/// Commits that the vault holds, and that nothing the task does can change.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Staged {
    pub commit: String,
    pub branch: String,
    /// Every path that any commit since the base changes against any of its parents, sorted.
    pub paths: Vec<String>,
    /// Oldest first. The task wrote them.
    pub subjects: Vec<String>,
    /// The first few files that the clone says are left out of the commits.
    pub uncommitted: Vec<String>,
}

impl Checkout {
    /// Stages the clone's `HEAD`, whichever branch it is on.
    pub async fn stage<F: Future<Output = Result<Ran>>>(
        &self,
        sandboxed: impl FnOnce(String) -> F,
    ) -> Result<Staged> {
        let export = self.export(SCRIPT, sandboxed).await?;
        let commit = export.text("commit")?.trim().to_owned();
        self.check_id(&commit)?;
        let status = export.text("status")?;
        let changed = status.split_terminator('\0').filter_map(|entry| entry.get(3..));
        let uncommitted: Vec<_> = changed.take(MAX_UNCOMMITTED).map(one_line).collect();
        let left = uncommitted_note(&uncommitted);
        let published = self.last_published().await?;
        ensure!(commit != self.base(), "there is nothing to publish: the task has made no commit.{left}");
        ensure!(
            Some(&commit) != published.as_ref(),
            "there is nothing new: {commit} is already published.{left}"
        );

        // Objects wait outside the vault until they pass, so that a second try cannot lean on a refused first.
        let quarantine = self.all.scratch()?;
        git::overlay_objects(quarantine.path(), &self.vault().join("objects"))?;
        let git = || Git::bounded(&self.vault()).env("GIT_OBJECT_DIRECTORY", quarantine.path());
        let take =
            ["index-pack", "--stdin", "--strict", "--threads=2", &format!("--max-input-size={MAX_EXPORT}")];
        git()
            .args(take)
            .stdin(export.open("pack")?)
            .run()
            .await
            .context("the commits are not well formed")?;
        ensure!(git().args(["cat-file", "-t", &commit]).text().await? == "commit", "HEAD is not a commit");
        self.check_ancestry(&git, &commit, published.as_deref()).await?;

        let range = format!("{}..{commit}", self.base());
        let paths = changed_paths(&git, &range, quarantine.path()).await?;
        let subjects =
            git().args(["log", "-z", "--reverse", "--topo-order", "--format=%s", &range]).text().await?;
        let subjects = subjects.split_terminator('\0').map(one_line).collect();

        self.admit_packs(quarantine.path())?;
        Git::own(&self.vault()).args(["update-ref", &staged_ref(&commit), &commit]).run().await?;
        Ok(Staged { commit, branch: self.branch(), paths, subjects, uncommitted })
    }

    pub(super) fn check_id(&self, commit: &str) -> Result<()> {
        let is_hex = commit.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
        ensure!(is_hex && commit.len() == self.base().len(), "that is not a commit's id");
        Ok(())
    }

    pub(super) async fn last_published(&self) -> Result<Option<String>> {
        let found = Git::own(&self.vault()).args(["for-each-ref", "--format=%(objectname)", PUBLISHED]);
        Ok(Some(found.text().await?).filter(|commit| !commit.is_empty()))
    }

    pub(super) async fn check_ancestry(
        &self,
        git: &(impl Fn() -> Git + Sync),
        commit: &str,
        published: Option<&str>,
    ) -> Result<()> {
        let follows = |ancestor: &str| git().args(["merge-base", "--is-ancestor", ancestor, commit]).holds();
        let base = self.base();
        ensure!(
            follows(base).await?,
            "the commits do not descend from {base}, where the task started; run `git reset --soft {base}` and commit again"
        );
        if let Some(published) = published {
            ensure!(
                follows(published).await?,
                "the commits do not descend from {published}, which is already published and is never \
                 overwritten; run `git reset --soft {published}` and commit again"
            );
        }
        Ok(())
    }

    /// Git sees a pack once its index is there, so the index goes last.
    fn admit_packs(&self, quarantine: &Path) -> Result<()> {
        let packs = self.vault().join("objects/pack");
        for name in tree::names(&tree::open_root(&quarantine.join("pack"))?)? {
            let name = Path::new(&name);
            if name.extension().is_some_and(|extension| extension == "idx") {
                for file in [&name.with_extension("pack"), name] {
                    fs::rename(quarantine.join("pack").join(file), packs.join(file))?;
                }
            }
        }
        Ok(())
    }
}

async fn changed_paths(git: &(impl Fn() -> Git + Sync), range: &str, scratch: &Path) -> Result<Vec<String>> {
    let commits = git().args(["rev-list", &format!("--max-count={}", MAX_COMMITS + 1), range]).text().await?;
    ensure!(commits.lines().count() <= MAX_COMMITS, "there are more than {MAX_COMMITS} commits; squash them");
    fs::write(scratch.join("commits"), commits + "\n")?;
    // Without rename detection a move shows both of its ends; `-m` compares a merge with each parent.
    let diff = ["diff-tree", "--stdin", "-r", "-m", "--root", "--no-renames", "--ignore-submodules=none"];
    let names = git().args(diff).args(["--no-commit-id", "--name-only", "-z"]);
    let names = names.stdin(fs::File::open(scratch.join("commits"))?).run().await;
    let names = String::from_utf8(names.context("cannot list the changed paths")?);
    let names = names.ok().context("a changed path is not UTF-8; rename it in the commit that adds it")?;
    let paths: BTreeSet<_> = names.split_terminator('\0').collect();
    ensure!(paths.len() <= MAX_PATHS, "the commits change more than {MAX_PATHS} paths");
    Ok(paths.into_iter().map(String::from).collect())
}

pub(super) fn staged_ref(commit: &str) -> String {
    format!("refs/reeve/staged/{commit}")
}

pub(super) fn uncommitted_note(paths: &[String]) -> String {
    if paths.is_empty() {
        return String::new();
    }
    format!(
        " Not committed, and so not published: {}. To include them, commit and publish again.",
        paths.join(", ")
    )
}

/// Without what could move a cursor or turn text around where a person approves it.
fn one_line(text: &str) -> String {
    let is_unsafe =
        |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text.chars().take(200).map(|c| if is_unsafe(c) { ' ' } else { c }).collect()
}
