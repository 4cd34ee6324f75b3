//! The net under notifications, and the taking over of what a host has left.

use crate::{
    host::{Host, lock},
    keys, tasks,
    watchdog::quarantine,
};
use anyhow::Result;
use reeve_store::Epoch;
use std::{sync::Arc, time::Duration};

const SWEEP_EVERY: Duration = Duration::from_secs(3);
/// A task that waits for a slot has no busy queue, so a lost notification would strand it.
const SWEEPS_UNTIL_ALL_TASKS: u32 = 20;

pub async fn run(host: Arc<Host>) {
    let mut resumed_for = None;
    for sweeps in (0..SWEEPS_UNTIL_ALL_TASKS).cycle() {
        let changed = host.cluster.changed.notified();
        resumed_for = resumed_for.filter(|_| sweeps > 0);
        // The pulse reports a store that fails.
        if let Err(error) = sweep(&host, &mut resumed_for).await {
            let _ = quarantine::mend(&host, None, &error).await;
        }
        let _ = tokio::time::timeout(SWEEP_EVERY, changed).await;
    }
}

async fn sweep(host: &Host, resumed_for: &mut Option<(Epoch, Vec<Epoch>)>) -> Result<()> {
    let cluster = &host.cluster;
    forget_what_has_moved(host);
    let Some(epoch) = cluster.epoch() else { return Ok(()) };
    let view = Some((epoch, cluster.members()));
    // A consumer whose entry was withdrawn has no busy queue.
    let queues = [host.db.busy_queues().await?, host.consumers.queues()].concat();
    queues.into_iter().for_each(|queue| host.wake(queue));
    if *resumed_for != view {
        tasks::resume_all(host).await?;
        *resumed_for = view;
    }
    for lease in host.db.leases_of(epoch).await? {
        if cluster.seated(&lease.name).is_none() {
            host.db.release(&lease).await?;
        }
    }
    Ok(())
}

fn forget_what_has_moved(host: &Host) {
    let cluster = &host.cluster;
    lock(&cluster.seats).retain(|_, seat| seat.strong_count() > 0);
    // Another host may close the task, which ends this grant.
    lock(&host.devices.grants).retain(|task, _| cluster.seated(task).is_some());
    let (holders, line) = lock(&host.slots).tasks();
    for task in line.iter().chain(&holders).filter(|task| !cluster.serves(task)) {
        host.give_up_slot(task);
    }
    // Its step gives the slot up, if another host has seen it to its end.
    let idle = holders.iter().filter(|task| cluster.seated(task).is_none());
    idle.for_each(|task| host.wake(keys::task_inbox(task)));
}
