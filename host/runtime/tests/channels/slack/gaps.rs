use super::{MEMBER, started, with_scopes_but};
use crate::host::{outgoing, texts};
use reeve_standins::chat::Fault;
use reeve_standins::slack::{GENERAL, LEADS, direct};
use serde_json::json;

const MINUTE: u64 = 60_000;

#[tokio::test]
async fn a_gap_is_fetched_from_rooms_and_threads_through_limits_and_a_malformed_item() {
    let (slack, mut channel) = started().await;
    let old = slack.say(GENERAL, None, MEMBER, "before the first start");
    tokio::time::sleep(std::time::Duration::from_millis(2)).await;
    channel.state = json!(null);
    assert_eq!(channel.catch_up().await, (vec![], vec![]));

    let reply = slack.say(GENERAL, old["event"]["ts"].as_str(), MEMBER, "<@U0REEVE> in an old thread");
    let live = channel.event(&reply).await;
    channel.deliver(outgoing("reply", "out_1", &live, "Our own.")).await.unwrap();
    slack.add(LEADS, None, json!({ "text": "by nobody" }));
    slack.add(LEADS, None, json!({ "subtype": "channel_join", "user": MEMBER, "text": "joined" }));
    slack.say(&direct(MEMBER), None, MEMBER, "direct");
    let mut expected = vec!["@reeve in an old thread".to_owned(), "direct".into()];
    for number in 0..20 {
        expected.push(format!("number {number}"));
        slack.say(LEADS, None, MEMBER, &format!("number {number}"));
    }
    slack.fail_next("conversations.history", Fault::Limited(1));
    slack.fail_next("conversations.replies", Fault::Status(503));

    let (events, skipped) = channel.catch_up().await;
    let mut found = texts(&events);
    found.sort();
    expected.sort();
    assert_eq!(found, expected);
    assert_eq!(skipped, ["malformed: it has no valid `user`"]);
    assert!(events.contains(&live));
}

#[tokio::test]
async fn the_gap_begins_shortly_before_the_channel_was_last_known_to_listen() {
    for (listened, away, expected) in [(5, 60, 1), (20, 1, 0), (0, 4 * 24 * 60, 0)] {
        let (slack, mut channel) = started().await;
        slack.say(GENERAL, None, MEMBER, "hello");
        channel.ahead += listened * MINUTE;
        channel.input("timer", "").await.unwrap();
        channel.ahead += away * MINUTE;
        assert_eq!(channel.catch_up().await.0.len(), expected, "{listened} and {away} minutes");
    }
}

#[tokio::test]
async fn a_second_outage_keeps_the_first_ones_unfinished_gap() {
    let (slack, mut channel) = started().await;
    slack.say(GENERAL, None, MEMBER, "hello");
    channel.ahead = 60 * MINUTE;
    channel.input("start", "").await.unwrap();
    channel.input("timer", "").await.unwrap();
    assert_eq!(texts(&channel.catch_up().await.0), ["hello"]);
}

#[tokio::test]
async fn a_room_that_cannot_be_read_is_recorded_and_holds_up_no_other() {
    let (slack, mut channel) = with_scopes_but("groups:history").await;
    slack.say(&direct(MEMBER), None, MEMBER, "hello");
    let (events, skipped) = channel.catch_up().await;
    assert_eq!(texts(&events), ["hello"]);
    assert!(skipped.concat().contains("needs groups:history"), "{skipped:?}");
}
