//! Channels that have fallen silent.

use super::{
    incidents::{self, Incident},
    millis,
};
use crate::{channels::Channel, host::Host};
use anyhow::Result;
use reeve_protocol::Millis;
use std::{
    collections::HashMap,
    sync::{Arc, atomic::Ordering},
};
use tokio::task::JoinHandle;

/// The probes, by channel.
#[derive(Default)]
pub struct Seen(HashMap<String, JoinHandle<Result<()>>>);

impl Seen {
    pub async fn check(&mut self, host: &Arc<Host>, now: Millis) -> Result<()> {
        for (name, channel) in host.plugins().channels.iter().filter(|(_, channel)| channel.runs_here()) {
            if self.0.get(name).is_some_and(|probe| !probe.is_finished()) {
                continue;
            } else if let Some(probe) = self.0.remove(name) {
                probe.await??;
            }
            if now >= channel.heard_at.load(Ordering::Relaxed) + millis(host.config.watchdog.silent_seconds) {
                self.0.insert(name.clone(), tokio::spawn(probe(host.clone(), channel.clone())));
            }
        }
        Ok(())
    }
}

/// A channel that is only quiet starts again at once, and nothing is recorded.
async fn probe(host: Arc<Host>, channel: Arc<Channel>) -> Result<()> {
    if !channel.probe().await {
        let part = channel.part();
        let evidence = host.problems.get(&part).unwrap_or_default();
        incidents::record_and_tell(
            &host,
            Incident::new(&part, "dead channel", &evidence, "restarting it until it answers"),
        )
        .await?;
        channel.recovery().await;
        incidents::record(
            &host,
            Incident::new(&part, "recovered", "it reaches its service again", "restarted"),
        )
        .await?;
    }
    Ok(())
}
