//! When triggers fire. The test is the clock, and counts minutes from 2030-01-01T00:00Z.

use super::rig::*;
use reeve_runtime::{Action, ChannelError, Received};
use serde_json::{Value, json};

const MIDNIGHT_MS: u64 = 1_893_456_000_000;

struct Host {
    channel: Offline,
    state: Value,
    skipped: Vec<String>,
    timer_ms: Option<u64>,
}

fn at(uid: &str, time: &str) -> String {
    format!("UID:{uid}|SUMMARY:{uid}|DTSTART:20300101T{time}00Z")
}

impl Host {
    async fn start(settings: Value) -> Self {
        let channel = Offline::load("calendar", settings).await.unwrap();
        let mut host = Self { channel, state: Value::Null, skipped: Vec::new(), timer_ms: None };
        host.give(0, "start", "").await.unwrap();
        host
    }

    async fn give(&mut self, minute: u64, kind: &str, body: &str) -> Result<Received, ChannelError> {
        let now = (MIDNIGHT_MS + minute * 60_000).to_string();
        let received = self.channel.receive(kind, &[(":now", &now)], body, &self.state).await?;
        self.state = received.state.clone().unwrap();
        self.skipped.extend(received.skipped.clone());
        self.timer_ms = received.actions.first().map(|action| match action {
            Action::Timer { after_ms } => *after_ms,
            other => panic!("{other:?}"),
        });
        Ok(received)
    }

    /// The titles that fire.
    async fn fired(&mut self, minute: u64, kind: &str, body: &str) -> String {
        let events = self.give(minute, kind, body).await.unwrap().events;
        events.iter().map(|event| event.data["title"].as_str().unwrap()).collect::<Vec<_>>().join(" ")
    }

    async fn read(&mut self, minute: u64, events: &[&str]) -> String {
        self.fired(minute, "document", &calendar("", events)).await
    }

    async fn tick(&mut self, minute: u64) -> String {
        self.fired(minute, "timer", "").await
    }
}

#[tokio::test]
async fn a_trigger_fires_at_its_lead_time_and_once() {
    let mut host = Host::start(json!({ "lead_minutes": 30 })).await;
    let event = at("a", "0100");
    assert_eq!(host.read(0, &[&event, "UID:begun|DTSTART:20291231T235900Z"]).await, "");
    assert_eq!((host.tick(28).await.as_str(), host.timer_ms), ("", Some(120_000)));
    assert_eq!((host.tick(30).await.as_str(), host.timer_ms), ("a", None));
    assert_eq!(host.tick(31).await, "");
    assert_eq!(host.fired(32, "start", "").await, "");
    for minute in [33, 61, 120, 121] {
        assert_eq!(host.read(minute, &[&event.replace("SUMMARY:a", "SUMMARY:renamed")]).await, "");
        assert_eq!(host.read(minute, &[&event.replace("UID:a", "UID:made-up")]).await, "");
    }
    assert_eq!((host.skipped, &host.state["announced"]), (vec![], &json!({})));
    host.channel.assert_cannot_answer().await;
}

#[tokio::test]
async fn a_change_before_the_trigger_counts_and_a_move_after_it_fires_again() {
    let mut host = Host::start(json!({})).await;
    host.read(0, &[&at("moved", "0100"), &at("deleted", "0100"), &at("cancelled", "0100")]).await;
    host.read(1, &[&at("moved", "0200"), &(at("cancelled", "0100") + "|STATUS:CANCELLED")]).await;
    assert_eq!(host.tick(60).await, "");
    assert_eq!(host.tick(110).await, "moved");
    assert_eq!(host.read(111, &[&at("moved", "0300"), &at("sudden", "0155")]).await, "sudden");
    assert_eq!(host.tick(170).await, "moved");
}

#[tokio::test]
async fn after_downtime_the_recent_fire_late_and_the_rest_are_recorded() {
    let (old, recent) = (at("old", "0100"), at("recent", "0430"));
    for is_reachable in [true, false] {
        let mut host = Host::start(json!({})).await;
        host.read(0, &[&old, &recent, &at("dropped", "0440")]).await;
        assert_eq!((host.fired(300, "start", "").await.as_str(), host.timer_ms), ("", Some(40_000)));
        let kind = if is_reachable { "document" } else { "timer" };
        let events = host.give(300, kind, &calendar("", &[&old, &recent])).await.unwrap().events;
        assert_eq!(events.len(), if is_reachable { 1 } else { 2 });
        has(&events[0].text, "it began 30 min ago");
        assert_eq!(
            host.skipped,
            ["missed 1 that began over 60 min ago; the last was \"old\" at 2030-01-01T01:00:00Z"]
        );
    }
}

#[tokio::test]
async fn a_broken_document_loses_nothing_and_a_fault_is_recorded_once() {
    let mut host = Host::start(json!({})).await;
    let file = calendar("", &["SUMMARY:Bad", &at("a", "0100"), &at("b", "0101")]);
    host.fired(0, "document", &file).await;
    host.fired(1, "document", &file).await;
    assert_eq!(host.skipped.len(), 1);
    assert!(matches!(host.give(2, "document", "<html>").await, Err(ChannelError::Refused(_))));
    host.fired(3, "document", file.split_once("SUMMARY:b").unwrap().0).await;
    has(host.skipped.last().unwrap(), "breaks off");
    assert_eq!(host.tick(51).await, "a b");
}

#[tokio::test]
async fn a_series_goes_on_for_two_weeks_without_its_feed() {
    let mut host = Host::start(json!({ "lead_minutes": 0 })).await;
    host.read(0, &["UID:a|SUMMARY:a|DTSTART:20100101T010000Z|RRULE:FREQ=DAILY"]).await;
    for day in 0..14 {
        assert_eq!(host.tick(day * 24 * 60 + 60).await, "a");
    }
    host.state["version"] = json!(2);
    has(&host.give(0, "start", "").await.unwrap_err().to_string(), "version 2");
}
