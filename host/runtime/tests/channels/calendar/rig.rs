pub use crate::offline::{Offline, has};
use reeve_runtime::{ChannelError, Received};
use serde_json::{Value, json};

/// Lines are separated by `|`, for short tests.
pub fn event(lines: &str) -> String {
    format!("BEGIN:VEVENT|{lines}|END:VEVENT|").replace('|', "\r\n")
}

pub fn calendar(head: &str, events: &[&str]) -> String {
    let events: String = events.iter().map(|lines| event(lines)).collect();
    format!("BEGIN:VCALENDAR\r\nVERSION:2.0\r\n{}\r\n{events}END:VCALENDAR\r\n", head.replace('|', "\r\n"))
}

pub async fn try_inspect(file: impl AsRef<[u8]>, range: &[&str]) -> Result<Received, ChannelError> {
    let channel = Offline::load("calendar", json!({})).await.unwrap();
    let meta: Vec<_> = [":from", ":to"].into_iter().zip(range.iter().copied()).collect();
    channel.receive("inspect", &meta, file, &Value::Null).await
}

pub async fn inspect(file: impl AsRef<[u8]>, range: &[&str]) -> Received {
    try_inspect(file, range).await.unwrap()
}

/// Each as its time and its title, if it has one.
pub fn lines(received: &Received) -> Vec<String> {
    let lines =
        received.events.iter().map(|it| format!("{} {}", it.time, it.data["title"].as_str().unwrap()));
    lines.map(|line| line.replace(" (no title)", "")).collect()
}

/// Of a calendar that must have no fault.
pub async fn listed(head: &str, events: &[&str]) -> Vec<String> {
    let received = inspect(calendar(head, events), &[]).await;
    assert_eq!(received.skipped, [""; 0]);
    lines(&received)
}
