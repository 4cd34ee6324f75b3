//! Makes a checkout out of sight, and moves it into place when it is whole.

use super::{
    Checkout, RECORD, Record, Source, VERSION, Workspaces, blocking, check_cache,
    export::MAX_EXPORT,
    git::{self, Git},
};
use crate::private_file;
use anyhow::{Context, Result, ensure};
use reeve_protocol::Taint;
use std::{
    fs,
    io::ErrorKind,
    path::{Path, PathBuf},
};

/// An empty template keeps hooks out.
const CLONE: [&str; 3] = ["clone", "--quiet", "--template="];
const CLONE_SETTINGS: [&str; 4] =
    ["user.name=Reeve", "user.email=reeve@reeve.invalid", "gc.auto=0", "maintenance.auto=false"];

pub(super) async fn create(all: &Workspaces, task: &str, source: &Source, taint: &Taint) -> Result<Checkout> {
    source.caches.iter().try_for_each(|cache| check_cache(cache))?;
    let owners = source.path.canonicalize().with_context(|| source.path.display().to_string())?;
    check_source(&owners).await?;

    let scratch = all.scratch()?;
    let record = Record {
        version: VERSION,
        task: task.into(),
        workspace: source.name.clone(),
        source: owners,
        base: String::new(),
        caches: source.caches.clone(),
    };
    let mut draft = Checkout { all: all.clone(), folder: scratch.path().join("draft"), record };
    private_file::create_dir(&draft.home())?;
    draft.record.base = fill_vault(&draft).await?;
    fill_clone(&draft).await?;
    if source.uncommitted {
        copy_uncommitted(&draft, scratch.path()).await.context("cannot copy the uncommitted changes")?;
    }

    let (place, taint) = (all.folder_of(task)?, taint.clone());
    blocking(move || {
        let _scratch = scratch;
        draft.copy_caches_in(&taint)?;
        private_file::write(&draft.folder.join(RECORD), &serde_json::to_vec(&draft.record)?)?;
        match fs::rename(&draft.folder, place) {
            // Another call for the same task finished first.
            Err(error) if matches!(error.kind(), ErrorKind::DirectoryNotEmpty | ErrorKind::AlreadyExists) => {
                Ok(())
            }
            other => Ok(other?),
        }
    })
    .await?;
    all.find(task)?.context("the task's folder is there without its record; remove it")
}

/// Whether a task could be given a clone of it.
pub async fn check_source(path: &Path) -> Result<()> {
    let shown = path.display();
    let prefix = Git::owners(path).args(["rev-parse", "--show-prefix"]).text().await;
    let prefix =
        prefix.with_context(|| format!("{shown} is not a git repository that the daemon can read"))?;
    ensure!(prefix.is_empty(), "{shown} is a folder inside a repository; name the repository's top folder");
    let has_commit =
        Git::owners(path).args(["rev-parse", "--quiet", "--verify", "HEAD^{commit}"]).holds().await?;
    ensure!(has_commit, "the current branch of {shown} has no commits; commit something first");
    Ok(())
}

/// `--no-local` sends objects as to a stranger, so the vault gets only what HEAD can reach: no stash,
/// no other branch and no hard link.
async fn fill_vault(draft: &Checkout) -> Result<String> {
    let (owners, vault) = (&draft.record.source, draft.vault());
    let options = ["--bare", "--no-local", "--single-branch"];
    let cloned = Git::owners(&draft.folder).args(CLONE).args(options).args([owners, &vault]).run().await;
    let is_partial = Git::owners(owners).args(["config", "--get-regexp", r"^remote\..*\.promisor$"]);
    if cloned.is_err() && is_partial.holds().await? {
        cloned.context(
            "it is a partial clone that lacks some of its history; name a full or a shallow clone",
        )?;
    } else {
        cloned?;
    }
    Git::own(&vault).args(["rev-parse", "--verify", "HEAD^{commit}"]).text().await
}

async fn fill_clone(draft: &Checkout) -> Result<()> {
    let git = || Git::own(&draft.dir());
    Git::own(&draft.folder)
        .args(CLONE)
        .args(["--no-hardlinks", "--no-checkout"])
        .args(CLONE_SETTINGS.iter().flat_map(|setting| ["--config", setting]))
        .args([draft.vault(), draft.dir()])
        .run()
        .await?;
    git().args(["remote", "remove", "origin"]).run().await?;
    // An owner's branch of this name would stand in the way of every `reeve/…`.
    git().args(["update-ref", "-d", "refs/heads/reeve"]).run().await?;
    git().args(["checkout", "--quiet", "--force", "-B", &draft.branch(), draft.base()]).run().await?;
    Ok(())
}

/// Stages everything into a copy of the owner's index and a scratch object store, and applies the diff.
async fn copy_uncommitted(draft: &Checkout, scratch: &Path) -> Result<()> {
    let owners = &draft.record.source;
    let locate = |name| Git::owners(owners).args(["rev-parse", "--path-format=absolute", "--git-path", name]);
    let (index, objects, patch) = (scratch.join("index"), scratch.join("objects"), scratch.join("patch"));
    git::overlay_objects(&objects, Path::new(&locate("objects").text().await?))?;
    let owners_index = PathBuf::from(locate("index").text().await?);
    // Git compares files' times with the index's own to spot edits made in the same instant.
    let written = fs::metadata(&owners_index).context("the repository has no work tree")?.modified()?;
    fs::copy(&owners_index, &index)?;
    fs::File::open(&index)?.set_modified(written)?;

    let git = || Git::owners(owners).env("GIT_INDEX_FILE", &index).env("GIT_OBJECT_DIRECTORY", &objects);
    git().args(["add", "--all"]).run().await?;
    let diff = ["diff-index", "--cached", "--binary", "--patch", "--ignore-submodules=all", draft.base()];
    let changes = git().args(diff).max_output(MAX_EXPORT).run().await?;
    if !changes.is_empty() {
        tokio::fs::write(&patch, changes).await?;
        Git::own(&draft.dir()).args(["apply", "--whitespace=nowarn"]).args([patch]).run().await?;
    }
    Ok(())
}
