//! Gives each queue that has entries one consumer, for as long as it has them, on the host that holds
//! its lease.

use crate::{
    cluster::{ASK_AGAIN, Seat},
    host::{Host, lock, now},
    jobs, keys, outbox, progress, router, schedules, tasks,
    watchdog::{consulting, quarantine},
};
use anyhow::{Result, anyhow, bail};
use futures_util::FutureExt;
use reeve_protocol::Millis;
use reeve_store::{Error, using_reserve};
use serde::de::IgnoredAny;
use std::{
    collections::{BTreeMap, HashMap},
    panic::AssertUnwindSafe,
    sync::{Arc, Mutex},
    time::Duration,
};
use tokio::{
    sync::{Notify, RwLock, RwLockWriteGuard, mpsc::UnboundedReceiver, watch},
    task::JoinSet,
};

const STORE: &str = "the store";

/// Rings whenever a commit touches the queue.
pub type Bell = watch::Receiver<()>;

/// When a consumer should run next.
pub enum Next {
    Again,
    Idle,
    /// Or sooner, if the queue changes.
    At(Millis),
    /// Something that it needs is down. It backs off, for at least this long.
    Retry(Option<Duration>),
}

/// What each queue's consumer is doing, for the Watchdog.
#[derive(Default)]
pub struct Consumers {
    by_queue: Mutex<BTreeMap<String, Consumer>>,
    /// Shared by the sends that are under way.
    sending: RwLock<()>,
}

#[derive(Default)]
struct Consumer {
    /// None while it rests, as it was told to.
    busy_since: Option<Millis>,
    interrupt: Arc<Notify>,
}

impl Consumers {
    /// A queue with no consumer at all counts as busy since for ever.
    pub fn busy_since(&self, queue: &str) -> Option<Millis> {
        lock(&self.by_queue).get(queue).map_or(Some(0), |consumer| consumer.busy_since)
    }

    /// Drops what it is doing, as a crash would. It then starts again from the store.
    pub fn restart(&self, queue: &str) {
        lock(&self.by_queue).get(queue).inspect(|consumer| consumer.interrupt.notify_waiters());
    }

    pub fn queues(&self) -> Vec<String> {
        lock(&self.by_queue).keys().cloned().collect()
    }

    /// Waits for the sends that are under way, and lets none begin. One that is cut off could be doubled.
    pub async fn hold_sends(&self) -> RwLockWriteGuard<'_, ()> {
        self.sending.write().await
    }

    fn mark(&self, queue: &str, busy_since: Option<Millis>) -> Arc<Notify> {
        let mut all = lock(&self.by_queue);
        let consumer = all.entry(queue.into()).or_default();
        consumer.busy_since = busy_since;
        consumer.interrupt.clone()
    }
}

/// All queues of one task go under one lease, so that its slot, grant and jobs are on one host.
pub fn lease_of(queue: &str) -> &str {
    match queue.split_once('.') {
        Some(("task" | "job" | "progress", rest)) => rest.split('.').next().unwrap_or(rest),
        _ => queue,
    }
}

pub async fn run(host: Arc<Host>, mut wakes: UnboundedReceiver<String>) {
    let mut bells: HashMap<String, watch::Sender<()>> = HashMap::new();
    let mut consumers = JoinSet::new();
    loop {
        // Wakes first, and the ended consumer's seat is kept until the next has one: the lease then stays.
        let (queue, _seat) = tokio::select! {
            biased;
            Some(queue) = wakes.recv() => (queue, None),
            Some(Ok((queue, bell, seat))) = consumers.join_next() => {
                // A bell forgets that it rang once its ringer is gone.
                let _ringer = bells.remove(&queue);
                if !Bell::has_changed(&bell).unwrap_or(false) {
                    continue;
                }
                (queue, Some(seat))
            }
            else => return,
        };
        let lease = lease_of(&queue);
        if let Some(bell) = bells.get(&queue) {
            bell.send_replace(());
        } else if let Some(seat) = host.cluster.serves(lease).then(|| host.cluster.seat(lease)).flatten() {
            let (ringer, bell) = watch::channel(());
            bells.insert(queue.clone(), ringer);
            consumers.spawn(attend(host.clone(), queue, bell, seat));
        }
    }
}

async fn attend(
    host: Arc<Host>,
    queue: String,
    mut bell: Bell,
    seat: Arc<Seat>,
) -> (String, Bell, Arc<Seat>) {
    host.consumers.mark(&queue, None);
    // If the host was evicted, the queue's next holder starts from the store.
    let _ = seat
        .run(async {
            if take(&host, &queue, &mut bell, &seat).await {
                Box::pin(consume(&host, &queue, &mut bell)).await;
            }
        })
        .await;
    lock(&host.consumers.by_queue).remove(&queue);
    lock(&host.devices.requests).remove(&queue);
    host.problems.clear(&queue);
    (queue, bell, seat)
}

/// The host that has the lease keeps it until it has nothing more to do under it.
async fn take(host: &Host, queue: &str, bell: &mut Bell, seat: &Seat) -> bool {
    while seat.take().await.is_err() {
        tokio::time::sleep(ASK_AGAIN).await;
        bell.mark_unchanged();
        // A task that waits for a slot has no mail.
        let is_done = !queue.starts_with(&keys::task_inbox(""))
            && host.db.peek::<IgnoredAny>(queue, 1).await.is_ok_and(|entries| entries.is_empty());
        if is_done || !seat.is_taken() && !host.cluster.prefers(lease_of(queue)) {
            return false;
        }
    }
    true
}

/// Doubles from a second to `most`.
pub fn backoff(failures: u32, most: Duration) -> Duration {
    Duration::from_secs(1 << failures.min(16)).min(most)
}

async fn consume(host: &Arc<Host>, queue: &str, bell: &mut Bell) {
    let mut failures = 0;
    loop {
        bell.mark_unchanged();
        let interrupt = host.consumers.mark(queue, Some(now()));
        let served = tokio::select! {
            biased;
            served = AssertUnwindSafe(serve(host, queue, bell)).catch_unwind() => served,
            () = interrupt.notified() => continue,
        };
        host.consumers.mark(queue, None);
        let next = match served.unwrap_or_else(|_| Err(anyhow!("its consumer panicked"))) {
            Err(error) if matches!(error.downcast_ref(), Some(Error::Conflict)) => Next::Again,
            // No fault of the queue's, whose entry the Watchdog would set aside in the end.
            Err(error) if matches!(error.downcast_ref(), Some(Error::Backend(_) | Error::Fenced)) => {
                host.problems.set(STORE, format!("{error:#}"));
                Next::Retry(None)
            }
            Err(error) if quarantine::mend(host, Some(queue), &error).await.unwrap_or(false) => Next::Again,
            Err(error) => {
                host.problems.set(queue, format!("{error:#}"));
                Next::Retry(None)
            }
            Ok(next) => {
                host.problems.clear(queue);
                host.problems.clear(STORE);
                next
            }
        };
        failures = if matches!(next, Next::Retry(_)) { failures + 1 } else { 0 };
        match next {
            Next::Again => tokio::task::yield_now().await,
            Next::Idle => return,
            Next::At(time) => drop(tokio::time::timeout(nap_until(time), bell.changed()).await),
            Next::Retry(least) => {
                let pause = backoff(failures - 1, Duration::from_secs(15));
                // New mail may be a `stop`, which commits where the rest could not.
                let new_mail = async {
                    tokio::time::sleep(Duration::from_secs(1)).await;
                    bell.changed().await
                };
                tokio::select! {
                    biased;
                    () = interrupt.notified() => {}
                    Ok(()) = new_mail, if queue.starts_with(&keys::task_inbox("")) => {}
                    () = tokio::time::sleep(pause.max(least.unwrap_or_default())) => {}
                }
            }
        }
    }
}

/// At most a minute, since timers stand still while a machine sleeps and the wall clock does not.
pub fn nap_until(time: Millis) -> Duration {
    Duration::from_millis(time.saturating_sub(now()).min(60_000))
}

async fn serve(host: &Arc<Host>, queue: &str, bell: &Bell) -> Result<Next> {
    let _sending = match queue.split_once('.') {
        Some(("send" | "progress", _)) => Some(host.consumers.sending.read().await),
        _ => None,
    };
    match queue.split_once('.') {
        Some(("lane", lane)) => router::serve(host, queue, lane).await,
        Some(("task", task)) => tasks::step(host, queue, task).await,
        Some(("job", _)) => jobs::serve(host, queue, lease_of(queue), bell).await,
        // These two start no work, and tell people that a task has stopped.
        Some(("send", _)) => using_reserve(outbox::serve(host, queue)).await,
        Some(("progress", task)) => using_reserve(progress::serve(host, queue, task)).await,
        Some(("consult", _)) => consulting::serve(host, queue).await,
        Some(("deferred", _)) => crate::deferred::serve(host, queue).await,
        Some(("timer", _)) => schedules::serve(host, queue).await,
        _ if host.db.peek::<IgnoredAny>(queue, 1).await?.is_empty() => Ok(Next::Idle),
        _ => bail!("nothing serves this queue"),
    }
}
