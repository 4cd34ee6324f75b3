//! What was stored in format 1 opens whole, and its work goes on.

use crate::{colleague::stage::*, rig::*};
use reeve_store::Commit;

/// A host of format 1 exported it. A member's task in issue 1 has asked "Which colour?", one in issue 2 has failed after a
/// follow-up, one in issue 3 is done, and chat has a schedule.
const BACKUP: &[u8] = include_bytes!("format-1.jsonl.gz");
/// So that its records do not expire as it ages.
const FOR_EVER: &str = "[memory]\nrecent_days = 36500\narchive_days = 36500\nsummary_days = 36500";

#[tokio::test]
async fn tasks_of_format_1_are_answered_and_retried() {
    let turns = Turns::default();
    let router = |request: &_| Some(crate::scripts::delegate_all(request));
    let mut world = World::prepare(bare(FOR_EVER), turns.script(router)).await;
    std::fs::write(world.path("backup.gz"), BACKUP).unwrap();
    world.cli(&["store", "import", "backup.gz"]).await;
    // Its records are as they were written, so this is the store that the backup was taken from.
    let writes = vec![("format".into(), Some(b"1".into()))];
    world.store().await.commit(Commit { checks: vec![], writes }).await.unwrap();
    world.up().await;
    world.cli(&["store", "confirm"]).await;

    let tasks = world.list("tasks").await;
    assert_eq!(Vec::from_iter(tasks.iter().map(|task| &task["state"])), ["waiting", "failed", "done"]);
    assert_eq!(world.list("schedules").await.len(), 1);
    // The stand-in numbers its comments from the start again, and a known number is a repeat.
    for _ in 0..20 {
        world.github.comment(&repo(), 9, &member(), "Not delivered");
    }
    world.comment(1, &member(), "Green").await;
    world.cli(&["retry", id(&tasks[1])]).await;
    for (request, news) in [("paint", "Green"), ("dust", "mind the vase")] {
        let worker = turns.worker(request);
        has(&worker.news().await, news);
        worker.reports("done", request).await;
    }
    world.settle().await;
    assert_eq!(world.posted().len(), 2);
    assert_eq!(world.list("incidents").await.len(), 0);
    world.stop().await;
    assert_eq!(world.store().await.get("format").await.unwrap().unwrap(), b"2");
}
