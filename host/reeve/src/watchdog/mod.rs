//! The Watchdog. Its rounds have their own timer, and depend on no queue, model or component. Each host
//! watches its own work, and the one with the lease also watches what is the whole team's.
//! A task's steps can come faster than any timer, so those are examined before each of its model calls.

mod channels;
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
pub use upkeep::sweep;

use crate::host::{Host, now};
use anyhow::Result;
use futures_util::future::BoxFuture;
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

pub async fn run(host: Arc<Host>) {
    let own = rounds(&host, "the Watchdog", own_round);
    let shared = || rounds(&host, "the Watchdog's upkeep", shared_round);
    futures_util::future::join(own, host.cluster.lead(LEASE, shared, || ())).await;
}

/// `S` is what one round remembers for the next.
async fn rounds<S: Default>(
    host: &Arc<Host>,
    part: &str,
    round: for<'a> fn(&'a Arc<Host>, &'a mut S) -> BoxFuture<'a, Result<()>>,
) {
    let settings = &host.config.watchdog;
    let shortest = settings.stalled_seconds.min(settings.hung_seconds).min(settings.silent_seconds);
    let mut timer = tokio::time::interval(Duration::from_millis(millis(shortest) / 4).min(SLOWEST_ROUND));
    timer.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    let mut seen = S::default();
    loop {
        timer.tick().await;
        match round(host, &mut seen).await {
            Ok(()) => host.problems.clear(part),
            Err(error) => {
                host.problems.set(part, format!("{error:#}"));
                let _ = quarantine::mend(host, None, &error).await;
            }
        }
    }
}

type Own = (queues::Seen, commands::Seen, channels::Seen);

// One check that fails must not keep the others from running.
fn own_round<'a>(
    host: &'a Arc<Host>,
    (queues, commands, channels): &'a mut Own,
) -> BoxFuture<'a, Result<()>> {
    Box::pin(async {
        let (queues, commands, channels) =
            tokio::join!(queues.check(host, now()), commands.check(host, now()), channels.check(host, now()));
        queues.and(commands).and(channels)
    })
}

fn shared_round<'a>(
    host: &'a Arc<Host>,
    (backlog, upkeep): &'a mut (queues::Backlog, upkeep::Seen),
) -> BoxFuture<'a, Result<()>> {
    Box::pin(async { backlog.check(host, now()).await.and(upkeep.check(host, now()).await) })
}
