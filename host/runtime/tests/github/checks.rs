use crate::rig::{Rig, app, reply};
use reeve_runtime::ChannelError;
use serde_json::json;

#[tokio::test]
async fn a_check_speaks_as_ci_even_when_reeve_pushed() {
    let rig = Rig::started().await;
    for (conclusion, failed) in
        [("failure", true), ("timed_out", true), ("success", false), ("cancelled", false)]
    {
        let event =
            rig.event(&rig.github.check_run(&app(), 4, "abc123", conclusion, "@reeve-bot 2 tests ran")).await;
        assert_eq!((&*event.kind, &*event.thread, &*event.author.id), ("ci", "70#4", "ci"));
        assert!(!event.author.human && !event.author.own && !event.addressed);
        assert_eq!((&event.data["failed"], &event.data["sha"]), (&json!(failed), &json!("abc123")));
        for part in ["\"tests\"", conclusion, "https://github.example/team/app/runs/", "2 tests ran"] {
            assert!(event.text.contains(part), "{}", event.text);
        }
    }
}

#[tokio::test]
async fn each_pull_request_of_this_repository_gets_an_event() {
    let rig = Rig::started().await;
    let mut webhook = rig.github.check_run(&app(), 4, "abc123", "failure", "");
    let pull = |number, repository| json!({ "number": number, "base": { "repo": { "id": repository } } });
    webhook.body["check_run"]["pull_requests"] = json!([pull(4, 70), pull(5, 70), pull(6, 99), null]);
    let events = rig.receive(&webhook).await.unwrap().events;
    assert_eq!(events.iter().map(|event| &event.thread).collect::<Vec<_>>(), ["70#4", "70#5"]);
    assert_ne!(events[0].key, events[1].key);
}

#[tokio::test]
async fn with_no_pull_request_the_thread_is_the_commit() {
    let rig = Rig::started().await;
    let mut webhook = rig.github.check_run(&app(), 4, "abc123", "", &"汉".repeat(60_000));
    webhook.body["check_run"]["pull_requests"] = json!([]);
    webhook.body["check_run"]["conclusion"] = json!(null);
    let event = rig.event(&webhook).await;
    assert_eq!((&*event.thread, &event.data["failed"]), ("70@abc123", &json!(false)));
    assert_eq!(event.text.matches('汉').count(), 4000);
    assert!(matches!(rig.deliver(reply("out_1", &event, "Seen")).await, Err(ChannelError::Refused(_))));
}
