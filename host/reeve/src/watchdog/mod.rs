//! The Watchdog. Its rounds have their own timer and lease, and depend on no queue, model or component.
//! A task's steps can come faster than any timer, so those are examined before each of its model calls.

mod commands;
pub mod consulting;
mod examining;
pub mod filters;
pub mod incidents;
mod inspecting;
mod judging;
pub mod quarantine;
mod queues;
mod upkeep;

pub use examining::{Chart, examine};

use crate::host::{Host, now};
use anyhow::Result;
use reeve_protocol::Millis;
use schemars::JsonSchema;
use serde::Deserialize;
use std::{
    collections::HashMap,
    num::NonZeroU32,
    sync::{Arc, Mutex},
    time::Duration,
};

const LEASE: &str = "watchdog";
/// Well within the lease's term.
const SLOWEST_ROUND: Duration = Duration::from_secs(4);

/// `[watchdog]`
#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "Watchdog")]
pub struct Settings {
    stalled_seconds: NonZeroU32,
    hung_seconds: NonZeroU32,
    silent_seconds: NonZeroU32,
    /// The thread that gets its notices and the weekly digest. With none, the first owner's chat does.
    reports_to: Option<String>,
}

impl Default for Settings {
    fn default() -> Self {
        let seconds = |seconds| NonZeroU32::new(seconds).unwrap_or(NonZeroU32::MIN);
        Self {
            stalled_seconds: seconds(300),
            hung_seconds: seconds(900),
            silent_seconds: seconds(3600),
            reports_to: None,
        }
    }
}

fn millis(seconds: NonZeroU32) -> Millis {
    Millis::from(seconds.get()) * 1000
}

/// What the Watchdog shares with the rest of the host. After a restart it learns all this again.
#[derive(Default)]
pub struct Watchdog {
    /// When each kind of incident was last recorded for each subject.
    recorded: Mutex<HashMap<String, Millis>>,
}

/// What one round remembers for the next.
#[derive(Default)]
struct Rounds {
    queues: queues::Seen,
    commands: commands::Seen,
    upkeep: upkeep::Seen,
}

pub async fn run(host: Arc<Host>) {
    let settings = &host.config.watchdog;
    let shortest = settings.stalled_seconds.min(settings.hung_seconds).min(settings.silent_seconds);
    let mut timer = tokio::time::interval(Duration::from_millis(millis(shortest) / 4).min(SLOWEST_ROUND));
    timer.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    let mut rounds = Rounds::default();
    loop {
        timer.tick().await;
        match round(&host, &mut rounds).await {
            Ok(()) => host.problems.clear("the Watchdog"),
            Err(error) if matches!(error.downcast_ref(), Some(reeve_store::Error::Held(_))) => {}
            Err(error) => {
                host.problems.set("the Watchdog", format!("{error:#}"));
                let _ = quarantine::mend(&host, None, &error).await;
            }
        }
    }
}

async fn round(host: &Arc<Host>, rounds: &mut Rounds) -> Result<()> {
    let mut txn = host.begin();
    txn.claim(LEASE).await?;
    txn.commit_changes().await?;
    let busy = host.db.busy_queues().await?;
    // One check that fails must not keep the others from running.
    let (queues, commands, upkeep) = tokio::join!(
        rounds.queues.check(host, &busy, now()),
        rounds.commands.check(host, now()),
        rounds.upkeep.check(host, now()),
    );
    queues.and(commands).and(upkeep)
}
