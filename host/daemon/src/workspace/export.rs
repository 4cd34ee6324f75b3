//! Gets data out of a clone: git runs in the sandbox and leaves files, which are then read as hostile.

use super::{Checkout, blocking, tree};
use crate::private_file;
use anyhow::{Context, Result, ensure};
use cap_std::fs::Dir;
use reeve_protocol::Diff;
use std::{
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

/// The largest pack or patch.
pub(super) const MAX_EXPORT: u64 = 256 << 20;
const MAX_PATCHES: usize = 100;
const MAX_SHOWN: u64 = 256 << 10;
const MAX_NAMES: u64 = 4 << 20;

/// How a shell line ended that ran in the sandbox, in the task's clone and with the task's `HOME`.
#[derive(Clone, Debug)]
pub struct Ran {
    pub code: Option<i32>,
    pub output: String,
}

/// The folder, `$out`, that a script filled.
pub(super) struct Export {
    home: Dir,
    name: String,
}

impl Export {
    pub fn open(&self, name: &str) -> Result<File> {
        let file = tree::open_file(&tree::open_folder(&self.home, &self.name)?, name);
        let file = file.with_context(|| format!("cannot read the exported {name}"))?;
        ensure!(
            file.metadata()?.len() <= MAX_EXPORT,
            "the changes are past the limit of {} MiB",
            MAX_EXPORT >> 20
        );
        Ok(file)
    }

    pub fn text(&self, name: &str) -> Result<String> {
        Ok(self.start_of(name, 64 << 10)?.0)
    }

    /// With whether more follows.
    fn start_of(&self, name: &str, most: u64) -> Result<(String, bool)> {
        let (file, mut bytes) = (self.open(name)?, Vec::new());
        let is_cut = file.metadata()?.len() > most;
        file.take(most).read_to_end(&mut bytes)?;
        Ok((String::from_utf8_lossy(&bytes).into(), is_cut))
    }
}

impl Drop for Export {
    /// Does a bounded amount of work. Whatever the task has added goes with its home.
    fn drop(&mut self) {
        let entries = tree::open_folder(&self.home, &self.name).and_then(|folder| folder.entries());
        for entry in entries.into_iter().flatten().take(2 * MAX_PATCHES).flatten() {
            let _ = entry.remove_file();
        }
        let _ = self.home.remove_dir(&self.name);
    }
}

impl Checkout {
    /// Nothing rests on these settings: they only keep an honest clone's oddities out of the result.
    pub(super) async fn export<F: Future<Output = Result<Ran>>>(
        &self,
        script: &str,
        sandboxed: impl FnOnce(String) -> F,
    ) -> Result<Export> {
        let export = Export { home: tree::open_root(&self.home())?, name: tree::unused_name()? };
        let line = format!(
            r#"set -e
            export GIT_DIR=.git GIT_NO_REPLACE_OBJECTS=1 GIT_OPTIONAL_LOCKS=0
            git() {{ command git -c core.fsmonitor=false -c core.hooksPath=/dev/null "$@"; }}
            base={}; out="$HOME/{}"; mkdir "$out"
            {script}"#,
            self.base(),
            export.name,
        );
        let Ran { code, output } = sandboxed(line).await?;
        let output: String = output.trim().chars().take(2000).collect();
        ensure!(code == Some(0), "git failed in the task's clone: {output}");
        Ok(export)
    }

    /// From the base to the work tree, with the paths that differ. It leaves the clone's index alone.
    pub async fn changes<F: Future<Output = Result<Ran>>>(
        &self,
        sandboxed: impl FnOnce(String) -> F,
    ) -> Result<(Vec<String>, Diff)> {
        let script = r#"export GIT_INDEX_FILE="$out/index"
            cp -p .git/index "$out/index" || git read-tree HEAD
            git add --all
            git diff-index --cached --name-only -z $base >"$out/names"
            git -c core.quotePath=false diff-index --cached --patch $base >"$out/patch""#;
        let export = self.export(script, sandboxed).await?;
        blocking(move || {
            let (names, has_more) = export.start_of("names", MAX_NAMES)?;
            ensure!(!has_more, "too many files have changed");
            let (patch, cut) = export.start_of("patch", MAX_SHOWN)?;
            Ok((names.split_terminator('\0').map(Into::into).collect(), Diff { patch, cut }))
        })
        .await
    }

    /// Saves into `folder` whatever the task has not published, and returns the files, if any.
    ///
    /// `TASK.patch` leads from the last published commit, or else the base, to the work tree.
    /// `TASK.1.patch` and on lead from the base to each other branch and each stash.
    pub async fn save_unpublished<F: Future<Output = Result<Ran>>>(
        &self,
        sandboxed: impl FnOnce(String) -> F,
        folder: &Path,
    ) -> Result<Vec<PathBuf>> {
        let published = self.last_published().await?;
        let script = format!(
            r#"export GIT_INDEX_FILE="$out/index"
            cp -p .git/index "$out/index" || git read-tree HEAD
            changes() {{
                git add --all
                git diff-index --cached --binary --patch --ignore-submodules=dirty --src-prefix="a/$2" --dst-prefix="b/$2" $1
                git -c core.quotePath=false ls-files --stage | grep ^160000 | cut -f 2 | while read -r inner; do
                    [ -e "$inner/.git" ] || continue
                    pinned=$(git rev-parse --quiet --verify "$3:$inner") && git --git-dir="$inner/.git" cat-file -e $pinned^{{commit}} ||
                        {{ echo "$2$inner is a repository, which a patch cannot hold" >&2; exit 1; }}
                    (cd "./$inner"; GIT_INDEX_FILE="$GIT_INDEX_FILE.inner"; git read-tree HEAD; changes $pinned "$2$inner/" $pinned)
                done
            }}
            changes {} '' $base >"$out/0"
            tips=$(git for-each-ref --format='%(objectname)' --no-merged HEAD refs/heads && git stash list --format=%H)
            count=0
            for tip in $tips; do
                # The clone's copy of the default branch is no work of the task's.
                [ -n "$(git rev-list -1 $tip --not --remotes)" ] || continue
                count=$((count + 1))
                git diff-tree --binary --patch $base $tip >"$out/$count"
                if untracked=$(git rev-parse --quiet --verify $tip^3); then
                    git diff-tree --binary --patch --root --no-commit-id $untracked >>"$out/$count"
                fi
            done
            echo $count >"$out/count""#,
            published.as_deref().unwrap_or(self.base()),
        );
        let export = self.export(&script, sandboxed).await?;
        let (this, folder) = (self.clone(), folder.to_owned());
        blocking(move || {
            let task = &this.record.task;
            let count: usize = export.text("count")?.trim().parse().context("the export is damaged")?;
            ensure!(count <= MAX_PATCHES, "the clone has more than {MAX_PATCHES} branches and stashes");
            let mut saved = Vec::new();
            for number in 0..=count {
                let patch = export.open(&number.to_string())?;
                let name =
                    if number == 0 { format!("{task}.patch") } else { format!("{task}.{number}.patch") };
                if patch.metadata()?.len() > 0 {
                    private_file::write_from(&folder.join(&name), patch.take(MAX_EXPORT))?;
                    saved.push(folder.join(name));
                }
            }
            let objects = folder.join(format!("{task}.lfs"));
            let with_contents = saved.iter().map(|patch| this.save_large_files(patch, &objects));
            if with_contents.collect::<Result<Vec<_>>>()?.contains(&true) {
                saved.push(objects);
            }
            Ok(saved)
        })
        .await
    }
}
