//! Listing and searching a clone. Everything here blocks.

use super::{ClonePath, Files, files::is_git, tree};
use anyhow::{Context, Result, ensure};
use cap_std::fs::{Dir, Metadata};
use ignore::gitignore::{Gitignore, GitignoreBuilder};
use reeve_protocol::{Entry, Hit, Output};
use regex::bytes::Regex;
use std::{
    fs::File,
    io::{BufRead, BufReader, Read},
    ops::ControlFlow::{self, Break, Continue},
    time::{Duration, Instant},
};

pub const MAX_ENTRIES: usize = 2000;
pub const MAX_HITS: usize = 200;
const MAX_HIT_CHARS: usize = 400;
const MAX_PATTERN: usize = 4096;
/// A longer line is searched in pieces.
const MAX_LINE: u64 = 1 << 20;
const MAX_IGNORE_FILE: u64 = 256 << 10;
const TIME_LIMIT: Duration = Duration::from_secs(30);

impl Files {
    /// A `depth` of 1 lists the folder's own entries. Those that `visible` rejects are left out, but a
    /// rejected folder is still entered, since a policy may allow only some of what it holds.
    pub fn list(&self, path: &ClonePath, depth: u32, visible: &dyn Fn(&str) -> bool) -> Result<Output> {
        let mut entries = Vec::new();
        let mut add = |found: Found| {
            if entries.len() == MAX_ENTRIES {
                return Break(());
            }
            let (kind, size) = match found.metadata {
                file if file.is_file() => ("file", file.len()),
                folder if folder.is_dir() => ("folder", 0),
                link if link.is_symlink() => ("link", 0),
                _ => ("other", 0),
            };
            entries.push(Entry { path: found.path.into(), kind: kind.into(), size });
            Continue(())
        };
        let walked = Walk::new(visible, &mut add).start(&self.root, path, depth as usize);
        let more = walked.with_context(|| format!("cannot list {path}"))?.is_break();
        Ok(Output::List { entries, more })
    }

    /// Finds the lines that match a regular expression, in a file or under a folder.
    pub fn search(&self, path: &ClonePath, pattern: &str, visible: &dyn Fn(&str) -> bool) -> Result<Output> {
        ensure!(pattern.len() <= MAX_PATTERN, "a pattern has at most {MAX_PATTERN} bytes");
        let pattern = Regex::new(pattern).context("the pattern is not a valid regular expression")?;
        let mut hits = Vec::new();
        let mut scan = |found: Found| match tree::open_file(found.parent, found.name) {
            Ok(file) => search_file(file, &found, &pattern, &mut hits),
            Err(_) => Continue(()),
        };
        let walked = Walk::new(visible, &mut scan).start(&self.root, path, tree::MAX_DEPTH);
        let more = walked.with_context(|| format!("cannot search {path}"))?.is_break();
        Ok(Output::Search { hits, more })
    }
}

fn search_file(file: File, found: &Found, pattern: &Regex, hits: &mut Vec<Hit>) -> ControlFlow<()> {
    let (mut reader, mut piece, mut line) = (BufReader::new(file), Vec::new(), 1);
    if reader.fill_buf().is_ok_and(|start| start.contains(&0)) {
        return Continue(());
    }
    while (&mut reader).take(MAX_LINE).read_until(b'\n', &mut piece).is_ok_and(|length| length > 0) {
        let text = piece.strip_suffix(b"\n").unwrap_or(&piece);
        let text = text.strip_suffix(b"\r").unwrap_or(text);
        let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
        if let Some(matched) = pattern.find(text) {
            if hits.len() == MAX_HITS {
                return Break(());
            }
            hits.push(Hit { path: found.path.into(), line, text: excerpt(text, matched.start()) });
        }
        if Instant::now() > found.deadline {
            return Break(());
        }
        line += u64::from(piece.ends_with(b"\n"));
        piece.clear();
    }
    Continue(())
}

/// The line, or the part of a long one that holds the match.
fn excerpt(line: &[u8], matched_at: usize) -> String {
    let before = String::from_utf8_lossy(&line[..matched_at]).chars().count();
    let skipped = if before > MAX_HIT_CHARS / 2 { before - MAX_HIT_CHARS / 4 } else { 0 };
    String::from_utf8_lossy(line).chars().skip(skipped).take(MAX_HIT_CHARS).collect()
}

struct Found<'a> {
    parent: &'a Dir,
    name: &'a str,
    path: &'a str,
    metadata: &'a Metadata,
    deadline: Instant,
}

struct Walk<'a> {
    visible: &'a dyn Fn(&str) -> bool,
    visit: &'a mut dyn FnMut(Found) -> ControlFlow<()>,
    /// The `.gitignore` of each folder above, with that folder's path as a prefix.
    rules: Vec<(String, Gitignore)>,
    deadline: Instant,
}

impl<'a> Walk<'a> {
    fn new(visible: &'a dyn Fn(&str) -> bool, visit: &'a mut dyn FnMut(Found) -> ControlFlow<()>) -> Self {
        Self { visible, visit, rules: Vec::new(), deadline: Instant::now() + TIME_LIMIT }
    }

    /// What is asked for by name is walked even if it is ignored. `Break` means that more was left.
    fn start(mut self, root: &Dir, path: &ClonePath, depth: usize) -> Result<ControlFlow<()>> {
        let (mut folder, mut prefix) = (tree::open_folder(root, ".")?, String::new());
        for name in path.as_str().split_terminator('/') {
            let (metadata, here) = (folder.symlink_metadata(name)?, format!("{prefix}{name}"));
            if here == path.as_str() && !metadata.is_dir() {
                return Ok(self.offer(&folder, name, &here, &metadata));
            }
            self.rules.push((prefix, ignore_rules(&folder)));
            (folder, prefix) = (tree::open_folder(&folder, name)?, here + "/");
        }
        Ok(self.enter(&folder, &prefix, depth.clamp(1, tree::MAX_DEPTH)))
    }

    fn enter(&mut self, folder: &Dir, prefix: &str, depth: usize) -> ControlFlow<()> {
        self.rules.push((prefix.into(), ignore_rules(folder)));
        for name in tree::names(folder).unwrap_or_default() {
            if Instant::now() > self.deadline {
                return Break(());
            }
            let Some(name) = name.to_str().filter(|name| !is_git(name)) else { continue };
            let Ok(metadata) = folder.symlink_metadata(name) else { continue };
            let path = format!("{prefix}{name}");
            if self.ignores(&path, metadata.is_dir()) {
                continue;
            }
            self.offer(folder, name, &path, &metadata)?;
            if depth > 1
                && metadata.is_dir()
                && let Ok(inner) = tree::open_folder(folder, name)
            {
                self.enter(&inner, &(path + "/"), depth - 1)?;
            }
        }
        self.rules.pop();
        Continue(())
    }

    fn offer(&mut self, parent: &Dir, name: &str, path: &str, metadata: &Metadata) -> ControlFlow<()> {
        if !(self.visible)(path) {
            return Continue(());
        }
        (self.visit)(Found { parent, name, path, metadata, deadline: self.deadline })
    }

    fn ignores(&self, path: &str, is_folder: bool) -> bool {
        let nearest_first = self.rules.iter().rev();
        nearest_first
            .filter_map(|(prefix, rules)| Some(rules.matched(path.strip_prefix(prefix)?, is_folder)))
            .find(|verdict| !verdict.is_none())
            .is_some_and(|verdict| verdict.is_ignore())
    }
}

fn ignore_rules(folder: &Dir) -> Gitignore {
    let Ok(file) = tree::open_file(folder, ".gitignore") else { return Gitignore::empty() };
    let mut bytes = Vec::new();
    let _ = file.take(MAX_IGNORE_FILE).read_to_end(&mut bytes);
    let mut rules = GitignoreBuilder::new(".");
    for line in String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').lines() {
        // Git, too, passes over a pattern that it cannot read.
        let _ = rules.add_line(None, line);
    }
    rules.build().unwrap_or_else(|_| Gitignore::empty())
}
