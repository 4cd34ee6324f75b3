//! Gives each queue that has entries one consumer, for as long as it has them.

use crate::{
    host::{Host, lock, now},
    jobs, outbox, progress, router, schedules, tasks,
    watchdog::{consulting, quarantine},
};
use anyhow::{Result, anyhow, bail};
use futures_util::FutureExt;
use reeve_protocol::Millis;
use std::{
    collections::HashMap,
    panic::AssertUnwindSafe,
    sync::{Arc, Mutex},
    time::Duration,
};
use tokio::{
    sync::{Notify, mpsc::UnboundedReceiver, watch},
    task::JoinSet,
};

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
pub struct Consumers(Mutex<HashMap<String, Consumer>>);

#[derive(Default)]
struct Consumer {
    /// None while it rests, as it was told to.
    busy_since: Option<Millis>,
    interrupt: Arc<Notify>,
}

impl Consumers {
    /// A queue with no consumer at all counts as busy since for ever.
    pub fn busy_since(&self, queue: &str) -> Option<Millis> {
        lock(&self.0).get(queue).map_or(Some(0), |consumer| consumer.busy_since)
    }

    /// Drops what it is doing, as a crash would. It then starts again from the store.
    pub fn restart(&self, queue: &str) {
        lock(&self.0).get(queue).inspect(|consumer| consumer.interrupt.notify_waiters());
    }

    fn mark(&self, queue: &str, busy_since: Option<Millis>) -> Arc<Notify> {
        let mut all = lock(&self.0);
        let consumer = all.entry(queue.into()).or_default();
        consumer.busy_since = busy_since;
        consumer.interrupt.clone()
    }
}

pub async fn run(host: Arc<Host>, mut wakes: UnboundedReceiver<String>) {
    let mut bells: HashMap<String, watch::Sender<()>> = HashMap::new();
    let mut consumers = JoinSet::new();
    loop {
        tokio::select! {
            Some(queue) = wakes.recv() => match bells.get(&queue) {
                Some(bell) => bell.send_replace(()),
                None => {
                    let (ringer, bell) = watch::channel(());
                    bells.insert(queue.clone(), ringer);
                    consumers.spawn(consume(host.clone(), queue, bell));
                }
            },
            Some(Ok((queue, bell))) = consumers.join_next() => {
                if Bell::has_changed(&bell).unwrap_or(false) {
                    consumers.spawn(consume(host.clone(), queue, bell));
                } else {
                    bells.remove(&queue);
                }
            }
            else => return,
        }
    }
}

/// Doubles from a second to `most`.
pub fn backoff(failures: u32, most: Duration) -> Duration {
    Duration::from_secs(1 << failures.min(16)).min(most)
}

async fn consume(host: Arc<Host>, queue: String, mut bell: Bell) -> (String, Bell) {
    let mut failures = 0;
    loop {
        bell.mark_unchanged();
        let interrupt = host.consumers.mark(&queue, Some(now()));
        let served = tokio::select! {
            served = AssertUnwindSafe(serve(&host, &queue, &bell)).catch_unwind() => served,
            () = interrupt.notified() => continue,
        };
        host.consumers.mark(&queue, None);
        let next = match served.unwrap_or_else(|_| Err(anyhow!("its consumer panicked"))) {
            Err(error) if matches!(error.downcast_ref(), Some(reeve_store::Error::Conflict)) => Next::Again,
            Err(error) if quarantine::mend(&host, Some(&queue), &error).await.unwrap_or(false) => Next::Again,
            Err(error) => {
                host.problems.set(&queue, format!("{error:#}"));
                Next::Retry(None)
            }
            Ok(next) => {
                host.problems.clear(&queue);
                next
            }
        };
        failures = if matches!(next, Next::Retry(_)) { failures + 1 } else { 0 };
        match next {
            Next::Again => tokio::task::yield_now().await,
            Next::Idle => {
                lock(&host.consumers.0).remove(&queue);
                return (queue, bell);
            }
            Next::At(time) => drop(tokio::time::timeout(nap_until(time), bell.changed()).await),
            Next::Retry(least) => {
                let pause = backoff(failures - 1, Duration::from_secs(15));
                let _ =
                    tokio::time::timeout(pause.max(least.unwrap_or_default()), interrupt.notified()).await;
            }
        }
    }
}

/// At most a minute, since timers stand still while a machine sleeps and the wall clock does not.
pub fn nap_until(time: Millis) -> Duration {
    Duration::from_millis(time.saturating_sub(now()).min(60_000))
}

async fn serve(host: &Arc<Host>, queue: &str, bell: &Bell) -> Result<Next> {
    match queue.split_once('.') {
        Some(("lane", lane)) => router::serve(host, queue, lane).await,
        Some(("task", task)) => tasks::step(host, queue, task).await,
        Some(("job", rest)) => jobs::serve(host, queue, rest.split('.').next().unwrap_or(rest), bell).await,
        Some(("send", _)) => outbox::serve(host, queue).await,
        Some(("progress", task)) => progress::serve(host, queue, task).await,
        Some(("consult", _)) => consulting::serve(host, queue).await,
        Some(("timer", _)) => schedules::serve(host, queue).await,
        _ if host.db.peek::<serde::de::IgnoredAny>(queue, 1).await?.is_empty() => Ok(Next::Idle),
        _ => bail!("nothing serves this queue"),
    }
}
