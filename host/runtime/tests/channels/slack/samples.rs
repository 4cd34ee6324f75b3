//! Real payloads, which are kept outside the repository.

use super::started;
use serde_json::{Value, json};
use std::{fs, path::Path};

/// Thread, author, time and whether it is addressed, then the end of the text. All other files are skipped.
const EVENTS: [(&str, &str, &str); 11] = [
    (
        "app_mention.plain",
        "C00FAKECHAN2/1769220155.940449 U00FAKEUSER2 2026-01-24T02:02:35Z true",
        "AKEBOT02 Hello",
    ),
    (
        "app_mention.same-message",
        "C00FAKECHAN1/1766458026.240809 U00FAKEUSER1 2025-12-23T02:47:06Z true",
        "U00FAKEBOT01 1",
    ),
    (
        "app_mention.team1",
        "C0A9D9RTBMF/1770676954.663639 U0A8WUV28QM 2026-02-09T22:42:34Z true",
        "5N5URZ testing",
    ),
    (
        "app_mention.with-file",
        "C00FAKECHAN3/1770241970.822989 U00FAKEUSER2 2026-02-04T21:52:50Z true",
        "s explanation.",
    ),
    ("message.direct", "D0ACX51K95H/1771442483.260129 U0ADXQT6CRW 2026-02-18T19:21:23Z true", "hello hello"),
    (
        "message.mention",
        "C00FAKECHAN1/1766458026.240809 U00FAKEUSER1 2025-12-23T02:47:06Z true",
        "U00FAKEBOT01 1",
    ),
    (
        "message.own-bot-reply",
        "C00FAKECHAN1/1766458026.240809 U00FAKEBOT01 2025-12-23T02:47:09Z false",
        "ted via slack_",
    ),
    (
        "message.question-follow-up",
        "C00FAKECHAN1/1767406613.568609 U00FAKEUSER1 2026-01-03T02:17:11Z false",
        "Who are you?",
    ),
    (
        "message.question",
        "C00FAKECHAN1/1767406613.568609 U00FAKEUSER1 2026-01-03T02:16:53Z true",
        " What is love?",
    ),
    (
        "message.table",
        "C00FAKECHAN1/1786120899.208429 U00FAKEUSER1 2026-08-07T16:41:39Z false",
        "| Samsung | QB55C | 3 |",
    ),
    ("message.thread-reply", "C00FAKECHAN1/1766458026.240809 U00FAKEUSER1 2025-12-23T02:47:11Z false", "2"),
];

#[tokio::test]
async fn every_sample_gets_its_outcome_however_it_was_saved() {
    let samples = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/samples/slack");
    if !samples.exists() {
        return eprintln!("skipped: {} is absent", samples.display());
    }
    let ((_slack, mut channel), mut translated) = (started().await, 0);
    for file in ["events", "shapes"].iter().flat_map(|folder| fs::read_dir(samples.join(folder)).unwrap()) {
        let path = file.unwrap().path();
        let (name, body) = (path.file_stem().unwrap().to_str().unwrap(), fs::read_to_string(&path).unwrap());
        let events = channel.input("inspect", body.clone()).await.unwrap().events;
        let expected = EVENTS.iter().find(|(sample, ..)| *sample == name);
        assert_eq!(events.len(), expected.iter().len(), "{name}");
        if let (Some(event), Some((_, facts, end))) = (events.first(), expected) {
            assert_eq!(
                format!("{} {} {} {}", event.thread, event.author.id, event.time, event.addressed),
                *facts
            );
            assert!(event.text.ends_with(end), "{name}: {}", event.text);
            assert_eq!((event.author.own, !event.author.human), (name.contains("own"), name.contains("own")));
            translated += 1;
        }

        let payload: Value = serde_json::from_str(&body).unwrap();
        let from_a_socket =
            json!({ "envelope_id": "1", "type": "events_api", "payload": payload }).to_string();
        for saved in [from_a_socket, format!("\u{feff}{}\r\n", body.replace('\n', "\r\n"))] {
            assert_eq!(channel.input("inspect", saved).await.unwrap().events, events, "{name}");
        }
        // A bare event does not say who Reeve is.
        let bare = channel.input("inspect", payload["event"].to_string()).await.unwrap().events;
        let facts =
            |e: &reeve_core::event::Event| (e.thread.clone(), e.author.human, e.text.clone(), e.time.clone());
        assert!(bare.iter().map(facts).eq(events.iter().map(facts)), "{name}");
    }
    assert_eq!(translated, EVENTS.len());
}
