use super::rig::*;
use serde_json::{Value, json};

const OWN: &str = "BEGIN:VTIMEZONE|TZID:Ours\\, truly|BEGIN:STANDARD|DTSTART:16010101T030000|TZOFFSETFROM:+0200\
    |TZOFFSETTO:+0100|RRULE:FREQ=YEARLY;BYDAY=-1SU;BYMONTH=10|END:STANDARD|BEGIN:DAYLIGHT|DTSTART:16010101T020000\
    |TZOFFSETFROM:+0100|TZOFFSETTO:+0200|RRULE:FREQ=YEARLY;BYDAY=-1SU;BYMONTH=3|END:DAYLIGHT|END:VTIMEZONE";

#[tokio::test]
async fn zones_go_by_many_names() {
    for (name, offset) in [
        ("US/Central", "-05:00"),
        ("europe/kiev", "+03:00"),
        ("GMT Standard Time", "+01:00"),
        ("China Standard Time", "+08:00"),
        ("(UTC-05:00) Eastern Time (US & Canada)", "-04:00"),
        ("Pacific Time (US and Canada); Tijuana", "-07:00"),
        ("(GMT+01.00) Amsterdam / Berlin / Bern / Rom / Stockholm / Wien", "+02:00"),
        ("/vendor.example/20050126_1/America/Argentina/Buenos_Aires", "-03:00"),
        ("tzone://Microsoft/Utc", "Z"),
        ("GMT+0530", "+05:30"),
        ("(UTC-03:00)", "-03:00"),
    ] {
        let found = listed("", &[&format!("DTSTART;TZID=\"{name}\":20240701T090000")]).await;
        assert_eq!(found, [format!("2024-07-01T09:00:00{offset}")], "{name}");
    }
}

#[tokio::test]
async fn gaps_and_repeats_take_the_earlier_offset_in_known_and_defined_zones() {
    for zone in ["Europe/Berlin", "\"Ours, truly\""] {
        let daily = |day| format!("DTSTART;TZID={zone}:2024{day}T023000|RRULE:FREQ=DAILY;COUNT=3");
        let expected = [
            "2024-03-30T02:30:00+01:00",
            "2024-03-31T03:30:00+02:00",
            "2024-04-01T02:30:00+02:00",
            "2024-10-26T02:30:00+02:00",
            "2024-10-27T02:30:00+02:00",
            "2024-10-28T02:30:00+01:00",
        ];
        assert_eq!(listed(OWN, &[&daily("0330"), &daily("1026")]).await, expected, "{zone}");
        let hourly = format!("DTSTART;TZID={zone}:20240331T013000|RRULE:FREQ=HOURLY;COUNT=3");
        assert_eq!(listed(OWN, &[&hourly]).await, ["2024-03-31T01:30:00+01:00", "2024-03-31T03:30:00+02:00"]);
    }
    let second_time = listed("X-WR-TIMEZONE:Europe/Berlin", &["DTSTART:20241027T013000Z"]).await;
    assert_eq!(second_time, ["2024-10-27T02:30:00+01:00"]);
}

#[tokio::test]
async fn a_time_without_a_zone_takes_the_setting_or_else_the_calendars() {
    let events =
        ["DTSTART;VALUE=DATE:20300101", "DTSTART:20300101T090000", "DTSTART;TZID=Nowhere:20300102T090000"];
    let file = calendar("X-WR-TIMEZONE:America/New_York", &events);
    let tokyo = Offline::load("calendar", json!({ "zone": "Asia/Tokyo" })).await.unwrap();
    let configured = tokyo.receive("inspect", &[], &file, &Value::Null).await.unwrap();
    for (received, offset) in [(configured, "+09:00"), (inspect(&file, &[]).await, "-05:00")] {
        assert_eq!(
            lines(&received),
            ["01T00", "01T09", "02T09"].map(|at| format!("2030-01-{at}:00:00{offset}"))
        );
        has(&received.skipped.concat(), "the zone \"Nowhere\" is unknown");
        has(&received.events[0].text, "Starts: 2030-01-01 (all day)\nEnds: 2030-01-02T00:00:00");
    }
}
