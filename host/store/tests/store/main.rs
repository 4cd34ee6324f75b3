/// Runs each check on both backends. It is given a way to make empty stores.
macro_rules! on_both {
    ($($check:ident),* $(,)?) => {
        mod sled {$(
            #[tokio::test]
            async fn $check() {
                super::$check(crate::Backend::Sled(tempfile::TempDir::new().unwrap())).await;
            }
        )*}
        mod postgres {$(
            #[tokio::test]
            #[ignore = "needs PostgreSQL"]
            async fn $check() {
                super::$check(crate::Backend::Postgres(crate::server::Postgres::start())).await;
            }
        )*}
    };
}

mod backups;
mod conformance;
mod hosts;
mod refusals;
mod rewrites;
#[path = "../../../../tests/postgres.rs"]
mod server;

use reeve_store::{Commit, Db, Error, PostgresStore, Range, SledStore, Store};
use std::{path::Path, sync::Arc};
use tempfile::TempDir;

enum Backend {
    Sled(TempDir),
    Postgres(server::Postgres),
}

impl Backend {
    /// The same name gives the same store, once the last user of an embedded one has let go.
    async fn store(&self, name: &str) -> Arc<dyn Store> {
        match self {
            Self::Sled(folder) => reopen(&folder.path().join(name)),
            Self::Postgres(server) => {
                server::sql(&server.url(), &format!("create schema if not exists {name}"));
                Arc::new(
                    PostgresStore::open(&format!("{}?options=-csearch_path%3D{name}", server.url()))
                        .await
                        .unwrap(),
                )
            }
        }
    }
}

fn sled() -> (TempDir, Arc<dyn Store>) {
    let folder = TempDir::new().unwrap();
    let store = Arc::new(SledStore::open(folder.path()).unwrap());
    (folder, store)
}

/// sled's own threads let go of its lock a moment after it is dropped.
fn reopen(folder: &Path) -> Arc<dyn Store> {
    loop {
        match SledStore::open(folder) {
            Ok(store) => return Arc::new(store),
            Err(error) => assert!(error.to_string().contains("already running"), "{error}"),
        }
    }
}

async fn open(store: &Arc<dyn Store>) -> Db {
    Db::open(store.clone(), Box::new(|_| ())).await.unwrap()
}

async fn everything(store: &Arc<dyn Store>) -> Vec<(String, Vec<u8>)> {
    store.scan(Range::everything(usize::MAX)).await.unwrap()
}

async fn put(store: &Arc<dyn Store>, key: &str, value: &[u8]) {
    store.commit(Commit { checks: vec![], writes: vec![(key.into(), Some(value.into()))] }).await.unwrap();
}
