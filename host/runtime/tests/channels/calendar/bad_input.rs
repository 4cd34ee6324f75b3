use super::rig::*;
use serde_json::json;

const GOOD: &str = "UID:good|SUMMARY:Café|DTSTART:20300101T090000Z";
const FOUND: &str = "2030-01-01T09:00:00Z Café";

#[tokio::test]
async fn a_malformed_event_is_recorded_and_the_rest_arrive() {
    let start = "DTSTART:20300101T100000Z";
    for (bad, fault) in [
        ("LOCATION:x".into(), "it has no DTSTART"),
        ("DTSTART:20300230T090000".into(), "\"20300230T090000\" is not a date or time"),
        ("DTSTART;TZID=\"Europe/Berlin:20300101T090000".into(), "its DTSTART has no value"),
        (format!("{start}|EXDATE:soon"), "in its EXDATE"),
        (format!("{start}|RRULE:FREQ=DAILY;INTERVAL=0"), "\"INTERVAL=0\" in its rule"),
        (format!("{start}|RRULE:FREQ=WEEKLY;BYDAY=Mö"), "in its rule cannot be read"),
        (format!("{start}|RRULE:COUNT=2"), "no FREQ"),
        (format!("{start}|RRULE:FREQ=YEARLY;RSCALE=HEBREW"), "RSCALE"),
        (format!("{start}|RDATE:{}", "20300101,".repeat(50_001)), "more than 50000 RDATEs"),
        (format!("{start}{}{}", "|BEGIN:X".repeat(100_000), "|END:X".repeat(100_000)), "nested more than 16"),
        (format!("{start}{}", "|BEGIN:X".repeat(100)), "nested more than 16"),
        (format!("{start}|UID:good"), "same UID and SEQUENCE"),
    ] {
        let received =
            inspect(calendar("", &[GOOD, &format!("SUMMARY:Bad|{bad}"), "DTSTART:20300102"]), &[]).await;
        assert_eq!(lines(&received), [FOUND, "2030-01-02T00:00:00Z"], "{fault}");
        assert_eq!(received.skipped.len(), 1, "{fault}");
        has(&received.skipped[0], "the event \"Bad\"");
        has(&received.skipped[0], fault);
    }
    let unended = inspect(calendar("BEGIN:VEVENT|DTSTART:20300102", &[GOOD]), &[]).await;
    assert_eq!(lines(&unended), [FOUND]);
    has(&unended.skipped.concat(), "no END:VEVENT");
}

#[tokio::test]
async fn files_as_people_save_them_read_the_same() {
    let clean = calendar("X-NEW;A=\"b:c\":d|BEGIN:VTODO|DTSTART:20300101|END:VTODO", &[GOOD]);
    let (before, after) = clean.as_bytes().split_at(clean.find('é').unwrap() + 1);
    for variant in [
        clean.clone().into_bytes(),
        format!("\u{feff}{clean}").into(),
        clean.replace("\r\n", "\n").into(),
        clean.replace("\r\n", "\r").into(),
        clean.replace("\r\n", " \r\n\r\n").into(),
        clean.to_lowercase().replace("café", "Café").into(),
        clean.replace("20300101T090000Z", " 2030-01-01T10:00:00+01:00").into(),
        clean.replace("UID", "stray words\r\nDTEND:never\r\nRRULE:\r\nUID").into(),
        format!("{clean}\u{feff}{clean}").into(),
        [before, b"\r\n\t", after].concat(),
    ] {
        let received = inspect(&variant, &[]).await;
        let shown = String::from_utf8_lossy(&variant);
        assert_eq!((lines(&received), received.skipped), (vec![FOUND.into()], vec![]), "{shown}");
    }
}

#[tokio::test]
async fn what_is_no_calendar_or_too_large_is_refused() {
    for (file, fault) in [
        (String::new(), "no BEGIN:VCALENDAR"),
        ("<html>Sign in</html>".into(), "no BEGIN:VCALENDAR"),
        (" ".repeat((25 << 20) + 1), "larger than 25 MiB"),
        (calendar("", &vec![""; 50_001]), "more than 50000 events"),
        (calendar(&"UID:|".repeat(1_000_001), &[]), "more than 1000000 properties"),
    ] {
        has(&try_inspect(file, &[]).await.unwrap_err().to_string(), fault);
    }
}

#[tokio::test]
async fn rules_that_explode_or_never_match_cost_only_themselves() {
    let rule = |rule| format!("SUMMARY:Bad|DTSTART:20300601T000000Z|RRULE:FREQ={rule}");
    let range = ["2030-01-01", "9999-01-01"];
    let endless = inspect(calendar("", &[&rule("SECONDLY"), GOOD]), &range).await;
    assert_eq!((endless.events.len(), lines(&endless)[0].as_str()), (10_000, FOUND));
    has(&endless.skipped[0], "more than 10000 occurrences");
    has(&endless.skipped[1], "the latest are left out");

    let barren: Vec<_> =
        (0..200).map(|uid| format!("UID:{uid}|{}", rule("SECONDLY;BYMONTH=2;BYMONTHDAY=30"))).collect();
    let weekly = "UID:z|DTSTART:20300101T090000Z|RRULE:FREQ=WEEKLY;COUNT=5";
    let events: Vec<&str> = barren.iter().map(String::as_str).chain([weekly]).collect();
    let received = inspect(calendar("", &events), &range).await;
    assert_eq!(received.events.len(), 200 + 5);
    has(&received.skipped[0], "too many steps");
    assert_eq!(received.skipped.last().unwrap(), "100 more faults are not listed");
}

#[tokio::test]
async fn extreme_values_trap_nothing() {
    let events = [
        "DTSTART:00000101T000000Z|RRULE:FREQ=YEARLY;INTERVAL=4294967295;COUNT=9223372036854775807",
        "DTSTART;TZID=Pacific/Kiritimati:99981231T235860|DURATION:P7000000D|RRULE:FREQ=WEEKLY",
        "DTSTART;TZID=Europe/Amsterdam:18000101T000000|DTEND:00010101|RRULE:FREQ=WEEKLY;INTERVAL=4294967295",
    ];
    assert_eq!(listed("", &events).await.len(), 3);
}

#[tokio::test]
async fn years_of_history_are_no_burden() {
    let notes = "Notes. ".repeat(100);
    let old = |uid| format!("UID:{uid}|DTSTART;TZID=Europe/Berlin:20000103T090000|DESCRIPTION:{notes}");
    let series = (0..1000).map(|uid| old(uid) + "|RRULE:FREQ=WEEKLY");
    let events: Vec<String> = series.chain((1000..20_000).map(old)).collect();
    let file = calendar("", &events.iter().map(String::as_str).collect::<Vec<_>>());
    let received = inspect(file, &["2030-01-01", "2030-01-15"]).await;
    assert_eq!((received.events.len(), received.skipped), (2000, vec![]));
}

#[tokio::test]
async fn a_faulty_setting_is_named() {
    for (settings, problem) in [
        (json!({ "zone": "Berlin" }), "zone: unknown zone `Berlin`"),
        (json!({ "lead_minutes": 100_000 }), "lead_minutes: expected 0 to"),
        (json!({ "grace_minutes": 0 }), "grace_minutes: expected 1 to"),
        (json!({ "lead": 5 }), "unknown field `lead`"),
    ] {
        has(&Offline::problem("calendar", settings).await, problem);
    }
}
