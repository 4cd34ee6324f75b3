//! Long-term memory.

pub mod simulation;

use crate::host::Host;
use std::sync::Arc;

#[derive(Default)]
pub(crate) struct Memory {
    /// One pass of upkeep at a time.
    upkeep: tokio::sync::Mutex<()>,
}

pub(crate) async fn keep_up(host: Arc<Host>) {
    let _alone = host.memory.upkeep.lock().await;
    std::future::pending().await
}
