//! Opens the store that the configuration names.

use crate::{config::Config, host::random_hex};
use anyhow::{Context, Result, ensure};
use reeve_daemon::private_file;
use reeve_store::{Db, SledStore, Store, Waker};
use std::sync::Arc;

pub async fn open(config: &Config) -> Result<Arc<dyn Store>> {
    let folder = &config.data_dir;
    private_file::create_dir(folder).with_context(|| format!("cannot make {}", folder.display()))?;
    let store = Arc::new(SledStore::open(&folder.join("store"))?);
    // Left by a host that was killed. The store's lock shows that none is running.
    let _ = std::fs::remove_file(config.address_file());
    Ok(store)
}

/// For reading one that a host has used.
pub async fn open_existing(config: &Config) -> Result<Db> {
    ensure!(config.data_dir.join("store").exists(), "there is no store in {}", config.data_dir.display());
    records(open(config).await?, Box::new(|_| {})).await
}

pub async fn records(store: Arc<dyn Store>, waker: Waker) -> Result<Db> {
    Ok(Db::open(store, random_hex()?, waker).await?)
}
