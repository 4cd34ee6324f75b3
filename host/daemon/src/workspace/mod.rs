//! A private clone for each task, the files in it, and the way by which its commits leave.
//!
//! Once a task has had a clone, nothing here runs a program in it or reads its `.git`. What git must
//! do there, it does in the sandbox; the result is checked in the vault, a bare repository that the
//! task never sees.

mod caches;
mod clone;
mod export;
mod files;
mod git;
mod push;
mod stage;
mod tracked;
mod tree;
mod walk;

pub use caches::check_cache;
pub use clone::check_source;
pub use export::Ran;
pub use files::{ClonePath, Files, MAX_READ, MAX_WRITE};
pub use push::Destination;
pub use stage::Staged;
pub use walk::{MAX_ENTRIES, MAX_HITS};

use crate::private_file;
use anyhow::{Context, Result, ensure};
use reeve_protocol::Taint;
use serde::{Deserialize, Serialize};
use std::{
    fs,
    io::ErrorKind,
    path::{Path, PathBuf},
    sync::{Arc, RwLock},
};
use tokio::sync::Semaphore;

/// A burst of new tasks must leave the machine to those that are at work.
const CLONES_AT_ONCE: usize = 8;
const VERSION: u32 = 1;
const RECORD: &str = "record.json";

/// The only branch to which `task` can publish.
pub fn branch_of(task: &str) -> String {
    format!("reeve/{task}")
}

/// An owner's repository, as the policy describes it.
#[derive(Clone, Debug)]
pub struct Source {
    pub name: String,
    pub path: PathBuf,
    /// Whether tasks start with the owner's uncommitted changes.
    pub uncommitted: bool,
    /// Folders kept between tasks; see [`check_cache`].
    pub caches: Vec<String>,
}

/// Whose code a clone started with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Trust {
    /// A branch of the remote reaches it.
    Team,
    /// It has the owner's unpushed commits or uncommitted changes.
    Local,
    /// No branch of the team's reaches it, as with a fork's pull request.
    Outsider,
}

/// All of a device's clones and caches.
#[derive(Clone, Debug)]
pub struct Workspaces {
    root: PathBuf,
    /// Read while a cache is copied, and written while one is replaced.
    shelves: Arc<RwLock<()>>,
    cloning: Arc<Semaphore>,
}

impl Workspaces {
    /// Also removes what a crash left half made or half removed, so only one may be open on a folder.
    pub fn open(root: impl AsRef<Path>) -> Result<Self> {
        let root = root.as_ref();
        private_file::create_dir(&root.join("clones"))?;
        let cloning = Semaphore::new(CLONES_AT_ONCE).into();
        let all = Self { root: root.canonicalize()?, shelves: Arc::default(), cloning };
        if let Err(error) = tree::remove_path(&all.root.join("scratch")) {
            tracing::warn!("cannot clear {}/scratch: {error}", all.root.display());
        }
        private_file::create_dir(&all.root.join("scratch"))?;
        Ok(all)
    }

    /// The task's clone, made now if it has none. `taint` decides which caches it starts with.
    pub async fn checkout(&self, task: &str, source: &Source, taint: &Taint) -> Result<Checkout> {
        let checkout = match self.find(task)? {
            Some(checkout) => checkout,
            None => {
                let _place = self.cloning.acquire().await?;
                let created = clone::create(self, task, source, taint).await;
                created.with_context(|| format!("cannot clone the workspace `{}`", source.name))?
            }
        };
        let first = &checkout.record.workspace;
        ensure!(*first == source.name, "this task already works in the workspace `{first}`");
        Ok(checkout)
    }

    pub fn find(&self, task: &str) -> Result<Option<Checkout>> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let folder = self.folder_of(task)?;
        let bytes = match fs::read(folder.join(RECORD)) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            other => other?,
        };
        let damaged = || format!("the record of {task}'s clone is damaged");
        let Versioned { version } = serde_json::from_slice(&bytes).with_context(damaged)?;
        ensure!(version <= VERSION, "a newer version of Reeve made {task}'s clone; upgrade");
        let record: Record = serde_json::from_slice(&bytes).with_context(damaged)?;
        // Some file systems ignore case.
        ensure!(record.task == task, "the folder for {task} belongs to {}", record.task);
        Ok(Some(Checkout { all: self.clone(), folder, record }))
    }

    /// The tasks that have a clone.
    pub fn tasks(&self) -> Result<Vec<String>> {
        let names = tree::names(&tree::open_root(&self.root.join("clones"))?)?;
        Ok(names
            .into_iter()
            .filter_map(|name| name.into_string().ok())
            .filter(|name| is_task(name))
            .collect())
    }

    fn folder_of(&self, task: &str) -> Result<PathBuf> {
        ensure!(is_task(task), "a task's id is 1 to 64 ASCII letters, digits, dashes or underscores");
        Ok(self.root.join("clones").join(task))
    }

    fn scratch(&self) -> Result<tempfile::TempDir> {
        Ok(tempfile::tempdir_in(self.root.join("scratch"))?)
    }

    /// The folder is gone from its place at once, however long its removal takes.
    fn discard(&self, folder: &Path) -> Result<()> {
        let bin = self.scratch()?.keep();
        let moved = fs::rename(folder, bin.join("old"));
        tree::remove_path(&bin)?;
        match moved {
            Err(error) if error.kind() != ErrorKind::NotFound => Err(error.into()),
            _ => Ok(()),
        }
    }
}

fn is_task(id: &str) -> bool {
    (1..=64).contains(&id.len()) && id.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
}

/// One task's clone.
#[derive(Clone, Debug)]
pub struct Checkout {
    all: Workspaces,
    folder: PathBuf,
    record: Record,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Record {
    version: u32,
    task: String,
    workspace: String,
    source: PathBuf,
    base: String,
    caches: Vec<String>,
}

impl Checkout {
    /// The work tree. This and [`Self::home`] are all of a checkout that the sandbox may see.
    pub fn dir(&self) -> PathBuf {
        self.folder.join("clone")
    }

    pub fn home(&self) -> PathBuf {
        self.folder.join("home")
    }

    /// The task's `/tmp`, which the sandbox makes.
    pub fn tmp(&self) -> PathBuf {
        self.folder.join("tmp")
    }

    /// Folders of git objects that the clone reads. The sandbox shows them read-only, at these paths.
    pub fn borrowed(&self) -> Vec<PathBuf> {
        Vec::new()
    }

    pub fn workspace(&self) -> &str {
        &self.record.workspace
    }

    pub fn trust(&self) -> Trust {
        Trust::Team
    }

    pub fn branch(&self) -> String {
        branch_of(&self.record.task)
    }

    /// The commit at which the task started.
    pub fn base(&self) -> &str {
        &self.record.base
    }

    pub fn files(&self) -> Result<Files> {
        Files::open(self.dir())
    }

    /// Call it once the task's processes have ended.
    pub async fn remove(&self) -> Result<()> {
        let this = self.clone();
        blocking(move || this.all.discard(&this.folder)).await
    }

    fn vault(&self) -> PathBuf {
        self.folder.join("vault.git")
    }
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await?
}
