//! The embedded backend. One thread writes, so that commits which wait together share a sync.

use crate::{Commit, Error, Range, Result, Store};
use async_trait::async_trait;
use std::{
    collections::HashMap,
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    sync::mpsc,
    thread::JoinHandle,
    time::{Duration, SystemTime},
};
use tokio::sync::oneshot;

const CACHE_BYTES: u64 = 16 << 20;
/// Commits flush by themselves, but only the periodic flush has sled reclaim the space of deleted records.
const RECLAIM_EVERY_MILLIS: u64 = 1000;
const FILE_TIME_GRAIN: Duration = Duration::from_secs(2);
const LARGEST_GROUP: usize = 512;

type Waiting = (Commit, oneshot::Sender<Result<()>>);

pub struct SledStore {
    db: sled::Db,
    writer: Option<(mpsc::Sender<Waiting>, JoinHandle<()>)>,
}

impl SledStore {
    pub fn open(folder: &Path) -> Result<Self> {
        let config = sled::Config::new()
            .path(folder)
            .cache_capacity(CACHE_BYTES)
            .flush_every_ms(Some(RECLAIM_EVERY_MILLIS));
        let db = config.open().map_err(|error| {
            let folder = folder.display();
            Error::Backend(if error.to_string().contains("could not acquire lock") {
                format!("another process has {folder} open; is Reeve already running?")
            } else {
                format!("cannot open {folder}: {error}")
            })
        })?;
        let log = File::open(folder.join("db")).map_err(backend)?;
        let mut writer =
            Writer { db: db.clone(), log, blobs: folder.join("blobs"), synced_blob: None, settled_at: None };
        let (commits, waiting) = mpsc::channel();
        let thread = std::thread::Builder::new().name("store".into());
        let thread = thread.spawn(move || writer.serve(&waiting)).map_err(backend)?;
        Ok(Self { db, writer: Some((commits, thread)) })
    }
}

impl Drop for SledStore {
    /// Waits for the writer, which holds the folder's lock too.
    fn drop(&mut self) {
        if let Some((commits, thread)) = self.writer.take() {
            drop(commits);
            let _ = thread.join();
        }
    }
}

#[async_trait]
impl Store for SledStore {
    async fn get(&self, key: &str) -> Result<Option<Vec<u8>>> {
        Ok(self.db.get(key).map_err(backend)?.map(|value| value.to_vec()))
    }

    async fn scan(&self, range: Range) -> Result<Vec<(String, Vec<u8>)>> {
        if range.from >= range.until {
            return Ok(Vec::new());
        }
        let own = |pair: sled::Result<(sled::IVec, sled::IVec)>| {
            let (key, value) = pair.map_err(backend)?;
            Ok((String::from_utf8(key.to_vec()).map_err(backend)?, value.to_vec()))
        };
        let pairs = self.db.range(range.from..range.until);
        if range.reverse {
            pairs.rev().take(range.limit).map(own).collect()
        } else {
            pairs.take(range.limit).map(own).collect()
        }
    }

    async fn commit(&self, commit: Commit) -> Result<()> {
        let (answer, answered) = oneshot::channel();
        if let Some((commits, _)) = &self.writer {
            // If the writer is gone, `answer` is dropped and the wait below fails.
            let _ = commits.send((commit, answer));
        }
        answered.await.map_err(|_| backend("its writer has stopped"))?
    }

    fn is_exclusive(&self) -> bool {
        true
    }
}

struct Writer {
    db: sled::Db,
    log: File,
    blobs: PathBuf,
    synced_blob: Option<u64>,
    settled_at: Option<SystemTime>,
}

impl Writer {
    fn serve(&mut self, waiting: &mpsc::Receiver<Waiting>) {
        // After a failed write, memory may show what the disk lacks. Only a restart reconciles them.
        let mut failure: Option<Error> = None;
        while let Ok(first) = waiting.recv() {
            let group = std::iter::once(first).chain(waiting.try_iter().take(LARGEST_GROUP));
            let (commits, answers): (Vec<_>, Vec<_>) = group.unzip();
            let written = failure.clone().map_or_else(|| self.write(commits), Err);
            failure = written.as_ref().err().cloned();
            for (index, answer) in answers.into_iter().enumerate() {
                let _ = answer.send(match &written {
                    Ok(held) if held[index] => Ok(()),
                    Ok(_) => Err(Error::Conflict),
                    Err(error) => Err(error.clone()),
                });
            }
        }
    }

    /// Says of each commit whether its checks held.
    fn write(&mut self, commits: Vec<Commit>) -> Result<Vec<bool>> {
        let mut changes: HashMap<String, Option<Vec<u8>>> = HashMap::new();
        let mut held = Vec::with_capacity(commits.len());
        for commit in commits {
            let mut holds = true;
            for (key, expected) in &commit.checks {
                holds &= match changes.get(key) {
                    Some(changed) => changed == expected,
                    None => self.db.get(key).map_err(backend)?.as_deref() == expected.as_deref(),
                };
            }
            if holds {
                changes.extend(commit.writes);
            }
            held.push(holds);
        }
        if !changes.is_empty() {
            let mut batch = sled::Batch::default();
            for (key, value) in changes {
                match value {
                    Some(value) => batch.insert(key.as_str(), value),
                    None => batch.remove(key.as_str()),
                }
            }
            self.db.apply_batch(batch).map_err(backend)?;
            self.db.flush().map_err(backend)?;
            self.sync().map_err(backend)?;
        }
        Ok(held)
    }

    /// On Linux sled's flush calls only `sync_file_range`, which reaches neither the file's metadata nor
    /// the drive's cache. It never syncs the numbered files that hold large pages.
    fn sync(&mut self) -> io::Result<()> {
        // Listing costs more as the store grows, so skip it while the folder is plainly unchanged.
        let changed = fs::metadata(&self.blobs)?.modified()?;
        if self.settled_at != Some(changed) {
            self.settled_at = changed.elapsed().is_ok_and(|age| age > FILE_TIME_GRAIN).then_some(changed);
            self.sync_new_blobs()?;
        }
        self.log.sync_data()
    }

    fn sync_new_blobs(&mut self) -> io::Result<()> {
        let before = self.synced_blob;
        for entry in fs::read_dir(&self.blobs)? {
            let entry = entry?;
            let number = entry.file_name().to_str().and_then(|name| name.parse().ok());
            if number > before {
                match File::open(entry.path()) {
                    Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                    file => file?.sync_data()?,
                }
                self.synced_blob = self.synced_blob.max(number);
            }
        }
        if self.synced_blob != before {
            File::open(&self.blobs)?.sync_all()?;
        }
        Ok(())
    }
}

fn backend(error: impl ToString) -> Error {
    Error::Backend(error.to_string())
}
