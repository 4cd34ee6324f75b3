//! Gives each queue that has entries one consumer, for as long as it has them.

use crate::{
    host::{Host, now},
    jobs, outbox, router, schedules, tasks,
};
use anyhow::{Result, anyhow, bail};
use futures_util::FutureExt;
use reeve_protocol::Millis;
use std::{collections::HashMap, panic::AssertUnwindSafe, sync::Arc, time::Duration};
use tokio::{
    sync::{mpsc::UnboundedReceiver, watch},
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
        let served = AssertUnwindSafe(serve(&host, &queue, &bell)).catch_unwind().await;
        let next = match served.unwrap_or_else(|_| Err(anyhow!("its consumer panicked"))) {
            Err(error) if matches!(error.downcast_ref(), Some(reeve_store::Error::Conflict)) => Next::Again,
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
            Next::Idle => return (queue, bell),
            Next::At(time) => drop(tokio::time::timeout(nap_until(time), bell.changed()).await),
            Next::Retry(least) => {
                let pause = backoff(failures - 1, Duration::from_secs(15));
                tokio::time::sleep(pause.max(least.unwrap_or_default())).await;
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
        Some(("timer", _)) => schedules::serve(host, queue).await,
        _ => bail!("nothing serves this queue"),
    }
}
