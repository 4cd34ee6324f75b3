//! Joining, a pulse each second, evicting hosts that have fallen silent, and leaving.

use super::{Cluster, Note, Term, changes_the_view};
use crate::{
    access::roster,
    host::{Host, lock, now},
};
use anyhow::Result;
use reeve_store::{Epoch, Error, Hosts, Pulse};
use serde_json::json;
use std::{collections::BTreeMap, mem, sync::Arc, time::Duration};
use tokio::time::Instant;

const PART: &str = "the shared store";
const PULSE_EVERY: Duration = Duration::from_secs(1);
/// Longer than [`super::STANDING`].
const EVICT_AFTER: Duration = Duration::from_secs(8);
/// A longer gap between two looks was this host's own absence, and does not count against the others.
const LONGEST_STEP: Duration = Duration::from_millis(1500);

#[derive(Default)]
pub struct Member {
    pulses: u64,
    /// Each host's last count, and for how long it has been seen to stand still.
    silences: BTreeMap<Epoch, (u64, Duration)>,
    looked: Option<Instant>,
}

impl Member {
    /// None if the store is this host's alone.
    pub async fn join(host: &Host) -> Result<Option<Self>> {
        if !host.db.is_shared() {
            return Ok(None);
        }
        let mut member = Self::default();
        member.beat(host).await?;
        Ok(Some(member))
    }

    pub async fn keep(mut self, host: Arc<Host>) {
        let mut changes = host.db.watch();
        loop {
            let news = async {
                while !changes
                    .recv()
                    .await
                    .is_ok_and(|change| change.keys.iter().any(|key| changes_the_view(key)))
                {}
            };
            tokio::select! {
                biased;
                () = tokio::time::sleep(PULSE_EVERY) => {}
                () = host.cluster.hurry.notified() => {}
                () = news => {}
            }
            match self.beat(&host).await {
                Ok(()) => host.problems.clear(PART),
                Err(error) => host.problems.set(PART, format!("{error:#}")),
            }
        }
    }

    async fn beat(&mut self, host: &Host) -> Result<()> {
        // The others may have been cut off for as long as this one was.
        let silences = mem::take(&mut self.silences);
        let began = self.pulse(host).await?;
        let hosts = host.db.hosts().await?;
        let step = self.looked.replace(Instant::now()).map_or(Duration::ZERO, |last| last.elapsed());
        for (epoch, Pulse { count, .. }) in &hosts.live {
            let unchanged = silences.get(epoch).filter(|(last, _)| last == count);
            let silence = unchanged.map_or(Duration::ZERO, |(_, silence)| *silence + step.min(LONGEST_STEP));
            self.silences.insert(*epoch, (*count, silence));
            if silence >= EVICT_AFTER {
                tracing::warn!(
                    "the host of epoch {epoch} has fallen silent, so its work passes to the others"
                );
                host.db.evict(*epoch, Some(*count)).await?;
            }
        }
        lock(&host.cluster.view).confirmed = Some(began);
        host.cluster.adopt(hosts);
        host.devices.refresh().await?;
        roster::refresh(host).await
    }

    /// Says when the pulse that got through began.
    async fn pulse(&mut self, host: &Host) -> Result<(Instant, u64)> {
        let cluster = &host.cluster;
        loop {
            let epoch = match cluster.epoch() {
                Some(epoch) => epoch,
                None => cluster.begin_term().await?,
            };
            self.pulses += 1;
            let note = json!(Note { problems: host.problems.all(), links: host.devices.links() });
            let began = (Instant::now(), now());
            match host.db.pulse(epoch, &Pulse { count: self.pulses, note }).await {
                Err(Error::Fenced) => {
                    tracing::warn!(
                        "this host was evicted as epoch {epoch}; it drops its work and joins again"
                    );
                    cluster.end_term();
                }
                outcome => return Ok(outcome.map(|()| began)?),
            }
        }
    }
}

impl Cluster {
    async fn begin_term(&self) -> Result<Epoch> {
        let epoch = self.db.join(now()).await?;
        // First, or for a moment every name would fall to this host.
        self.adopt(self.db.hosts().await?);
        lock(&self.view).term = Some(Term { epoch, ..Term::default() });
        self.changed.notify_waiters();
        tracing::info!("joined as epoch {epoch}");
        Ok(epoch)
    }

    fn end_term(&self) {
        let term = {
            let mut view = lock(&self.view);
            view.confirmed = None;
            view.term.take()
        };
        term.inspect(|term| term.over.cancel());
        self.changed.notify_waiters();
    }

    fn adopt(&self, Hosts { live, fenced }: Hosts) {
        let mut view = lock(&self.view);
        if !view.live.keys().eq(live.keys()) {
            self.changed.notify_waiters();
        }
        let note = |pulse: Pulse| serde_json::from_value(pulse.note).unwrap_or_default();
        (view.live, view.fenced) =
            (live.into_iter().map(|(epoch, pulse)| (epoch, note(pulse))).collect(), fenced);
    }

    /// Hands all work over at once. End [`Member::keep`] first.
    pub async fn leave(&self) -> Result<()> {
        let Some(epoch) = self.epoch().filter(|_| self.db.is_shared()) else { return Ok(()) };
        self.end_term();
        Ok(self.db.evict(epoch, None).await?)
    }
}
