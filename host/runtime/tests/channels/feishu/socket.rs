use super::{MEMBER, started};
use crate::{chat::Component, host::texts};
use reeve_runtime::{Action, ChannelError};
use reeve_standins::feishu::{Feishu, GENERAL, frames};
use serde_json::json;

async fn connected() -> (Feishu, Component) {
    let (feishu, mut channel) = started().await;
    channel.secrets = "app_secret";
    assert!(matches!(channel.input("start", "").await.unwrap().actions[..], [Action::Connect { .. }]));
    let actions = channel.input("connected", "").await.unwrap().actions;
    assert!(matches!(actions[..], [Action::Frame(_), Action::Timer { .. }]), "{actions:?}");
    (feishu, channel)
}

#[tokio::test]
async fn fragments_of_two_events_are_joined_in_any_order_and_acknowledged_once_whole() {
    let (feishu, mut channel) = connected().await;
    let [one, two] = ["中", "文"].map(|character| character.repeat(1500));
    let [first, second] =
        [("a", &one), ("b", &two)].map(|(id, text)| frames(id, &feishu.say(GENERAL, None, MEMBER, text)));
    assert_eq!((first.len(), second.len()), (3, 3));
    for frame in [&first[0], &second[2], &first[0], &first[2], &second[0]] {
        let received = channel.input("frame", frame.clone()).await.unwrap();
        assert_eq!((received.events, received.actions), (vec![], vec![]));
    }
    for (frame, text) in [(&first[1], one), (&second[1], two)] {
        let received = channel.input("frame", frame.clone()).await.unwrap();
        assert_eq!((texts(&received.events), received.actions.len()), (vec![text.as_str()], 1));
    }
    assert_eq!(channel.state["state"]["socket"]["unfinished"], json!({}));
}

#[tokio::test]
async fn bad_frames_are_refused_and_stale_fragments_forgotten() {
    let (feishu, mut channel) = connected().await;
    let too_many = frames("a", &feishu.say(GENERAL, None, MEMBER, &"x".repeat(130_000))).remove(0);
    for frame in [b"\xff\xff\xff".to_vec(), too_many] {
        assert!(matches!(channel.input("frame", frame).await, Err(ChannelError::Malformed(_))));
    }
    let received = channel.input("frame", frames("b", &json!("no event")).remove(0)).await.unwrap();
    assert_eq!((received.skipped.len(), received.actions.len()), (1, 1));

    let mut halves = frames("c", &feishu.say(GENERAL, None, MEMBER, &"x".repeat(2000)));
    assert_eq!(halves.len(), 2);
    channel.input("frame", halves.remove(0)).await.unwrap();
    channel.ahead = 61_000;
    assert!(channel.input("frame", halves.remove(0)).await.unwrap().events.is_empty());
}
