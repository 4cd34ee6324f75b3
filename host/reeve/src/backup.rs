//! `reeve store`: a backup is the store's records at one instant, as JSON lines in gzip.

use crate::{
    cli::{client::Client, say},
    config::Config,
    storage,
};
use anyhow::{Context, Result, ensure};
use flate2::{Compression, read::MultiGzDecoder, write::GzEncoder};
use futures_util::{Stream, TryStreamExt};
use reeve_store::backup;
use std::{
    fs::File,
    io::{BufRead, BufReader, Write},
    path::{Path, PathBuf},
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Write all that the host has stored to a file, whether or not it is running
    Export { file: PathBuf },
    /// Fill an empty store from such a file, before its first `reeve up`
    Import { file: PathBuf },
}

impl Command {
    pub async fn run(self, config: Option<&Path>) -> Result<()> {
        match self {
            Self::Export { file } => {
                let records = export(config, &file)
                    .await
                    .with_context(|| format!("{} was not written", file.display()))?;
                say(format!(
                    "Wrote {records} records to {}. It holds private conversations and the host's key.",
                    file.display()
                ));
            }
            Self::Import { file } => {
                let records = import(config, &file)
                    .await
                    .with_context(|| format!("cannot import {}", file.display()))?;
                say(format!("Imported {records} records. Next: `reeve up`."));
            }
        }
        Ok(())
    }
}

async fn export(config: Option<&Path>, file: &Path) -> Result<u64> {
    // So that a slip of the hand cannot cost a configuration, say.
    ensure!(!file.exists() || is_backup(file)?, "it exists, and is no backup");
    if let Some(host) = Client::if_running(config).await? {
        return save(host.download(&["backup"]).await?.bytes_stream().map_err(Into::into), file).await;
    }
    let store = storage::open_existing(&Config::find(config)?).await?.context("there is no store yet")?;
    save(backup::write(store.snapshot().await?).map_err(Into::into), file).await
}

fn is_backup(file: &Path) -> Result<bool> {
    Ok(file.metadata()?.len() == 0 || !matches!(backup::check(open(file)?), Err(backup::Refused::Foreign)))
}

/// An earlier backup is replaced only by one that has been read back whole.
async fn save(parts: impl Stream<Item = Result<impl AsRef<[u8]>>>, file: &Path) -> Result<u64> {
    let file = std::path::absolute(file)?;
    let folder = file.parent().context("it needs a name")?;
    let mut draft = GzEncoder::new(tempfile::NamedTempFile::new_in(folder)?, Compression::fast());
    let mut parts = std::pin::pin!(parts);
    while let Some(part) = parts.try_next().await? {
        draft.write_all(part.as_ref())?;
    }
    let draft = draft.finish()?;
    draft.as_file().sync_all()?;
    let records = backup::check(open(draft.path())?)?;
    draft.persist(&file)?;
    File::open(folder)?.sync_all()?;
    Ok(records)
}

async fn import(config: Option<&Path>, file: &Path) -> Result<u64> {
    let config = Config::find(config)?;
    backup::check(open(file)?)?;
    Ok(backup::import(&*storage::open_as_it_is(&config).await?, open(file)?).await?)
}

fn open(file: &Path) -> Result<impl BufRead + use<>> {
    Ok(BufReader::new(MultiGzDecoder::new(File::open(file)?)))
}
