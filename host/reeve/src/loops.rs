//! All that a host runs beside its servers, and the order in which it begins and ends.

use crate::{
    access::{confirmation, restored, roster},
    cluster::{self, membership::Member},
    history,
    host::Host,
    plugins::keeping,
    scheduler, tasks,
    telemetry::traces,
    watchdog::{self, quarantine},
};
use anyhow::{Context, Result, ensure};
use std::{sync::Arc, time::Duration};
use tokio::{sync::mpsc::UnboundedReceiver, task::JoinSet};

const LAST_SENDS: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Loops {
    pulse: JoinSet<()>,
    /// It goes on while the last requests are answered.
    news: JoinSet<()>,
    work: JoinSet<()>,
}

impl Loops {
    /// Joins the other hosts, if there can be any.
    pub async fn join(&mut self, host: &Arc<Host>, name: String) -> Result<()> {
        let Some(member) = Member::join(host).await? else { return Ok(()) };
        self.pulse.spawn(member.keep(host.clone()));
        self.news.spawn(cluster::post::run(host.clone()));
        let db = host.db.clone();
        self.news.spawn(async move { db.exchange_news(&name, cluster::is_news).await });
        Ok(())
    }

    pub async fn work(&mut self, host: &Arc<Host>, wakes: UnboundedReceiver<String>) -> Result<()> {
        while let Err(error) = tasks::resume_all(host).await {
            ensure!(quarantine::mend(host, None, &error).await?, error);
        }
        roster::enforce(host).await?;
        host.db.busy_queues().await?.into_iter().for_each(|queue| host.wake(queue));
        self.work.spawn(scheduler::run(host.clone(), wakes));
        self.work.spawn(watchdog::run(host.clone()));
        self.work.spawn(restored::watch(host.clone()));
        self.work.spawn(confirmation::keep_current(host.clone()));
        self.work.spawn(keeping::run(host.clone()));
        self.work.spawn(crate::memory::keep_up(host.clone()));
        self.work.spawn(history::keep(host.clone()));
        self.work.spawn(traces::keep_sending(host.clone()));
        if host.db.is_shared() {
            self.work.spawn(cluster::sweep::run(host.clone()));
        }
        Ok(())
    }

    /// None should.
    pub async fn first_to_end(&mut self) -> Result<()> {
        let ended = tokio::select! {
            Some(ended) = self.pulse.join_next() => ended,
            Some(ended) = self.news.join_next() => ended,
            Some(ended) = self.work.join_next() => ended,
        };
        ended.context("a part of the host ended")
    }

    /// Sends that are under way end. Other work needs no farewell: the next host resumes it from the store.
    pub async fn hand_over(&mut self, host: &Host) {
        let _no_more_sends = tokio::time::timeout(LAST_SENDS, host.consumers.hold_sends()).await;
        self.work.shutdown().await;
        host.plugins().channels.values().for_each(|channel| channel.close());
        self.pulse.shutdown().await;
        host.devices.hang_up();
        if let Err(error) = host.cluster.leave().await {
            tracing::warn!("the other hosts will find out that this one has left: {error:#}");
        }
    }
}
