//! Keeps a channel running: its timer, its socket or other transport, and its health.

use super::{
    Channel, LONGEST_WAIT_MS, Transport,
    socket::{Heard, Socket},
};
use crate::{
    host::{Host, lock, now},
    ingest, keys,
    scheduler::backoff,
};
use anyhow::Result;
use reeve_protocol::Millis;
use reeve_runtime::{Action, ChannelError, ChannelInput, Frame};
use serde_json::Value;
use std::{
    convert::Infallible,
    future::pending,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, AtomicU32, Ordering},
    },
    time::Duration,
};
use tokio::{
    sync::{
        mpsc::{self, UnboundedReceiver, UnboundedSender},
        watch,
    },
    task::JoinHandle,
    time::{Instant, sleep, sleep_until},
};
use tokio_util::sync::CancellationToken;

const LONGEST_BACKOFF: Duration = Duration::from_secs(60);
/// Timers stand still while a machine sleeps, and the wall clock does not.
const LONGEST_NAP: Duration = Duration::from_secs(60);
/// Neither timers nor restarts come faster, whatever a component asks.
const SHORTEST_PAUSE: Duration = Duration::from_millis(200);

const MOST_FAULTS: u32 = 5;

#[derive(Default)]
pub struct Driver {
    /// To the run that is under way.
    actions: Mutex<Option<UnboundedSender<Action>>>,
    /// None while it starts.
    is_working: watch::Sender<Option<bool>>,
    closed: CancellationToken,
    /// On items, since one was last skipped.
    faults: AtomicU32,
    /// It replaces another version that was working, and has yet to start.
    is_on_trial: AtomicBool,
}

fn input(kind: &str) -> ChannelInput {
    ChannelInput { kind: kind.into(), ..Default::default() }
}

impl Channel {
    /// Starts it, and keeps it running until [`Self::close`]. The handle ends after the first attempt.
    pub fn open(self: &Arc<Self>, host: &Arc<Host>) -> JoinHandle<Option<bool>> {
        let (channel, host) = (self.clone(), host.clone());
        tokio::spawn(async move {
            let (lease, elsewhere) = (channel.lease(), || channel.stand_by(&host));
            let leading = host.cluster.lead(&lease, || Box::pin(channel.drive(&host)), elsewhere);
            channel.driver.closed.run_until_cancelled(leading).await
        });
        let channel = self.clone();
        tokio::spawn(async move { channel.health(|health| health.is_some()).await })
    }

    fn lease(&self) -> String {
        format!("channel.{}", self.name)
    }

    /// Another host has its timer and connections, and reports its health.
    fn stand_by(&self, host: &Host) {
        *lock(&self.driver.actions) = None;
        self.driver.is_working.send_replace(Some(true));
        host.problems.clear(&self.part());
    }

    pub fn runs_here(&self) -> bool {
        lock(&self.driver.actions).is_some()
    }

    /// As [`Self::ask`], on whichever host runs it.
    pub async fn ask_anywhere(&self, host: &Host, action: Action) -> Result<()> {
        if self.runs_here() || !host.db.is_shared() {
            self.ask(action);
            return Ok(());
        }
        host.cluster.ask_holder(&self.lease(), &self.name, action).await
    }

    /// As [`Self::open`], but a new version that does not start where the old one worked is rolled back.
    pub fn open_after(self: &Arc<Self>, host: &Arc<Host>, old: Option<&Arc<Self>>) {
        let is_upgrade =
            |old: &Arc<Self>| self.plugin.package.is_some() && old.plugin.package != self.plugin.package;
        let is_on_trial = old.is_some_and(|old| old.is_working() && is_upgrade(old));
        self.driver.is_on_trial.store(is_on_trial, Ordering::Relaxed);
        self.open(host);
    }

    /// Ends its timer and connections. An input that is cut off was not acknowledged, and comes again.
    pub fn close(&self) {
        self.driver.closed.cancel();
    }

    /// Starts it afresh, unless it is already failing, and says whether it works.
    pub async fn probe(&self) -> bool {
        if self.driver.is_working.send_if_modified(|health| health.take_if(|works| *works).is_some()) {
            self.ask(Action::Restart {});
        }
        self.health(|health| health.is_some()).await != Some(false)
    }

    pub fn is_working(&self) -> bool {
        *self.driver.is_working.borrow() == Some(true)
    }

    pub async fn recovery(&self) {
        self.health(|health| *health == Some(true)).await;
    }

    /// None if it is closed first.
    async fn health(&self, is_wanted: fn(&Option<bool>) -> bool) -> Option<bool> {
        let mut health = self.driver.is_working.subscribe();
        *self.driver.closed.run_until_cancelled(health.wait_for(is_wanted)).await?.ok()?
    }

    pub fn ask(&self, action: Action) {
        if let Some(run) = &*lock(&self.driver.actions) {
            // A run that has ended needs nothing: the next begins with `start`.
            let _ = run.send(action);
        }
    }

    /// It has just reached its service.
    pub fn working(&self, host: &Host) {
        self.heard_at.store(now(), Ordering::Relaxed);
        self.driver.is_working.send_replace(Some(true));
        host.problems.clear(&self.part());
    }

    pub fn failing(&self, host: &Host, error: &anyhow::Error) {
        host.problems.set(&self.part(), format!("{error:#}"));
        self.driver.is_working.send_replace(Some(false));
    }

    /// Gives the component its `start` input alone, with no timer or connection.
    pub async fn start(self: &Arc<Self>, host: &Arc<Host>) -> bool {
        self.begin(host).await.inspect_err(|error| self.failing(host, error)).is_ok()
    }

    async fn begin(self: &Arc<Self>, host: &Arc<Host>) -> Result<()> {
        self.take_over(host).await?;
        let mut started = ingest::ingest(host, self, input("start")).await;
        let is_refused = match started.as_ref().map_err(|error| error.downcast_ref()) {
            Ok(_) => false,
            Err(None | Some(ChannelError::Retry { .. })) => return started.map(drop),
            Err(Some(_)) => true,
        };
        if self.settle_own_state(host, is_refused).await? && is_refused {
            started = ingest::ingest(host, self, input("start")).await;
        }
        started.map(drop)
    }

    /// Takes one item from a source. One that the component cannot read is recorded, and holds up no other.
    pub async fn take(
        self: &Arc<Self>,
        host: &Arc<Host>,
        item: ChannelInput,
        cursor: Option<Value>,
    ) -> Result<()> {
        let kind = item.kind.clone();
        let Err(error) = ingest::ingest_at(host, self, item, cursor.as_ref()).await else { return Ok(()) };
        match error.downcast_ref() {
            None | Some(ChannelError::Retry { .. }) => Err(error),
            // The item may be sound and the version faulty. These attempts outlast its rollback.
            Some(ChannelError::Fault(_))
                if self.plugin.package.is_some()
                    && self.driver.faults.fetch_add(1, Ordering::Relaxed) < MOST_FAULTS =>
            {
                Err(error)
            }
            Some(why) => {
                self.driver.faults.store(0, Ordering::Relaxed);
                self.skip(host, format!("an unreadable {kind}: {why}"), cursor).await
            }
        }
    }

    pub async fn skip(&self, host: &Host, reason: impl ToString, cursor: Option<Value>) -> Result<()> {
        transact!(host, |txn| {
            ingest::log_skipped(txn, self, reason.to_string());
            cursor.iter().for_each(|cursor| txn.put(&keys::cursor(&self.name), cursor));
        });
        Ok(())
    }

    /// Where its transport had got to.
    pub async fn cursor(&self, host: &Host) -> Result<Option<Value>> {
        Ok(host.db.get(&keys::cursor(&self.name)).await?)
    }

    async fn drive(self: &Arc<Self>, host: &Arc<Host>) {
        let (mut failures, mut has_timer_failed) = (0, false);
        loop {
            let began = Instant::now();
            let (sender, actions) = mpsc::unbounded_channel();
            *lock(&self.driver.actions) = Some(sender);
            let ended = self.run(host, actions, &mut has_timer_failed).await;
            if began.elapsed() > LONGEST_BACKOFF {
                failures = 0;
            }
            if let Err(error) = ended {
                self.failing(host, &error);
                let asked = match error.downcast_ref() {
                    Some(ChannelError::Retry { after_ms: Some(wait), .. }) => LONGEST_WAIT_MS.min(*wait),
                    _ => 0,
                };
                sleep(backoff(failures, LONGEST_BACKOFF).max(Duration::from_millis(asked))).await;
                failures += 1;
            }
            sleep_until(began + SHORTEST_PAUSE).await;
        }
    }

    /// From `start` until a failure, or until a restart is asked for.
    async fn run(
        self: &Arc<Self>,
        host: &Arc<Host>,
        actions: UnboundedReceiver<Action>,
        has_timer_failed: &mut bool,
    ) -> Result<()> {
        if let Err(error) = self.begin(host).await {
            if let Some(ChannelError::Refused(why) | ChannelError::Malformed(why)) = error.downcast_ref()
                && self.driver.is_on_trial.swap(false, Ordering::Relaxed)
            {
                self.plugin.raise_alarm(format!("it does not start: {why}"));
            }
            return Err(error);
        }
        self.driver.is_on_trial.store(false, Ordering::Relaxed);
        tokio::select! {
            biased;
            ended = self.obey(host, actions, has_timer_failed) => ended,
            Err(error) = self.listen(host) => Err(error),
        }
    }

    async fn listen(self: &Arc<Self>, host: &Arc<Host>) -> Result<Infallible> {
        match &self.transport {
            Transport::Http => pending().await,
            Transport::Mail(account) => account.listen(host, self).await,
            Transport::Feed(source) => source.listen(host, self).await,
        }
    }

    async fn obey(
        self: &Arc<Self>,
        host: &Arc<Host>,
        mut actions: UnboundedReceiver<Action>,
        has_timer_failed: &mut bool,
    ) -> Result<()> {
        let (mut socket, mut timer, mut has_news) = (None::<Socket>, None::<Millis>, true);
        loop {
            // A `start` that succeeds says nothing of a poll that keeps failing.
            let is_in_doubt = !actions.is_empty() || *has_timer_failed && timer.is_some();
            if matches!(self.transport, Transport::Http) && !is_in_doubt && std::mem::take(&mut has_news) {
                self.working(host);
            }
            let nap = timer.map(|time| Duration::from_millis(time.saturating_sub(now())).min(LONGEST_NAP));
            tokio::select! {
                biased;
                Some(action) = actions.recv() => match action {
                    Action::Restart {} => return Ok(()),
                    Action::Timer { after_ms } => {
                        timer = Some(now().saturating_add(after_ms.max(SHORTEST_PAUSE.as_millis() as u64)));
                    }
                    Action::Connect { url } => {
                        socket = Some(Socket::connect(self, &url).await?);
                        ingest::ingest(host, self, input("connected")).await?;
                    }
                    Action::Frame(frame) => match (&mut socket, frame) {
                        (Some(socket), Frame::Text(text)) => socket.send(text.into()).await?,
                        (Some(socket), Frame::Binary(bytes)) => socket.send(bytes.into()).await?,
                        (None, _) => {}
                    },
                    Action::Respond { .. } => {}
                },
                () = sleep(nap.unwrap_or_default()), if nap.is_some() => {
                    if timer.take_if(|time| *time <= now()).is_some() {
                        *has_timer_failed = true;
                        ingest::ingest(host, self, input("timer")).await?;
                        (*has_timer_failed, has_news) = (false, true);
                    }
                }
                Some(heard) = async { Some(socket.as_mut()?.hear().await) } => match (heard?, &mut socket) {
                    (Heard::Frame(body), _) => self.take(host, ChannelInput { body, ..input("frame") }, None).await?,
                    (Heard::PingDue, Some(socket)) => socket.ping().await?,
                    _ => has_news = true,
                },
            }
        }
    }
}
