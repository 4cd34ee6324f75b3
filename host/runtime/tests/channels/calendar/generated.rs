//! Seeded rules, exceptions and moves, against the independent reader.

use super::{reader::differences, rig::*};

const DAYS: [&str; 7] = ["MO", "TU", "WE", "TH", "FR", "SA", "SU"];
const ZONES: [&str; 6] = [
    "Europe/Berlin",
    "America/New_York",
    "Australia/Lord_Howe",
    "Asia/Kolkata",
    "US/Pacific",
    "GMT Standard Time",
];

struct Dice(u64);

impl Dice {
    fn roll(&mut self, least: i64, most: i64) -> i64 {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        least + (self.0 >> 33) as i64 % (most - least + 1)
    }

    fn pick<'a>(&mut self, choices: &[&'a str]) -> &'a str {
        choices[self.roll(0, choices.len() as i64 - 1) as usize]
    }

    fn list(&mut self, name: &str, mut item: impl FnMut(&mut Self) -> String) -> String {
        let items: Vec<String> = (0..self.roll(1, 3)).map(|_| item(self)).collect();
        format!(";{name}={}", items.join(","))
    }

    fn numbers(&mut self, name: &str, least: i64, most: i64) -> String {
        self.list(name, |dice| dice.roll(least, most).to_string())
    }

    fn signed(&mut self, most: i64) -> String {
        format!("{}{}", self.pick(&["", "-"]), self.roll(1, most))
    }

    fn weekdays(&mut self, ordinals: i64) -> String {
        self.list("BYDAY", |dice| {
            (if ordinals > 0 { dice.signed(ordinals) } else { String::new() }) + dice.pick(&DAYS)
        })
    }

    fn date(&mut self, year: i64) -> String {
        format!("{year}{:02}{:02}", self.roll(1, 12), self.roll(1, 28))
    }

    fn rule(&mut self, is_timed: bool) -> String {
        let months = self.numbers("BYMONTH", 1, 12);
        let month_days = self.list("BYMONTHDAY", |dice| dice.signed(31));
        let positions = self.list("BYSETPOS", |dice| dice.signed(3));
        let (frequency, parts) = match self.roll(0, if is_timed { 17 } else { 13 }) {
            0 => ("DAILY", months),
            1 => ("DAILY", self.weekdays(0) + &month_days),
            2 => ("WEEKLY", String::new()),
            3 => ("WEEKLY", self.weekdays(0)),
            4 => ("MONTHLY", String::new()),
            5 => ("MONTHLY", month_days),
            6 => ("MONTHLY", self.weekdays(4)),
            7 => ("MONTHLY", self.weekdays(0) + &positions),
            8 => ("YEARLY", self.pick(&["", &months]).into()),
            9 => ("YEARLY", months + &self.weekdays(4)),
            10 => ("YEARLY", self.weekdays(52)),
            11 => ("YEARLY", self.list("BYYEARDAY", |dice| dice.signed(366))),
            12 => ("YEARLY", self.list("BYWEEKNO", |dice| dice.signed(51)) + &self.weekdays(0)),
            13 => ("YEARLY", months + &self.weekdays(0) + &positions),
            14 => ("WEEKLY", self.numbers("BYHOUR", 4, 23) + &self.numbers("BYMINUTE", 0, 59)),
            15 => ("MONTHLY", self.weekdays(0) + &self.numbers("BYHOUR", 0, 23) + &positions),
            16 => return format!("FREQ=HOURLY;INTERVAL={};COUNT=30{}", self.roll(5, 40), self.weekdays(0)),
            _ => return format!("FREQ=MINUTELY;INTERVAL=97;COUNT=20{}", self.numbers("BYHOUR", 4, 23)),
        };
        let end = match self.roll(0, 2) {
            0 => format!(";COUNT={}", self.roll(1, 60)),
            1 => format!(";UNTIL={}{}", self.date(2025), if is_timed { "T120000Z" } else { "" }),
            _ => String::new(),
        };
        format!("FREQ={frequency};INTERVAL={};WKST={}{parts}{end}", self.roll(1, 3), self.pick(&DAYS))
    }

    fn series(&mut self, number: usize) -> String {
        let (is_timed, year) = (self.roll(0, 4) > 0, self.roll(2022, 2024));
        let (form, time) = match is_timed {
            true => (format!("TZID={}", self.pick(&ZONES)), format!("T{:02}3000", self.roll(0, 23))),
            false => ("VALUE=DATE".into(), String::new()),
        };
        let at = |name: &str, date: String| format!("{name};{form}:{date}{time}");
        let (rule, uid) = (self.rule(is_timed), format!("UID:{number}"));
        let start = at("DTSTART", self.date(year));
        let (added, excluded) = (at("RDATE", self.date(2025)), at("EXDATE", self.date(2024)));
        let moved = format!("{}|{}", at("RECURRENCE-ID", self.date(2025)), at("DTSTART", self.date(2026)));
        // So that a difference shows its rule.
        let title = format!("{number} {start} {rule}").replace([';', ','], " ");
        event(&format!("{uid}|SUMMARY:{title}|{start}|RRULE:{rule}|{added}|{excluded}"))
            + &event(&format!("{uid}|SUMMARY:{number} moved|{moved}"))
    }
}

#[tokio::test]
#[ignore = "needs recurring-ical-events"]
async fn generated_series_agree_with_an_independent_reader() {
    let (range, mut occurrences) = (["2024-02-10", "2026-07-01"], 0);
    for seed in 1..=4 {
        let mut dice = Dice(seed);
        let events: String = (0..150).map(|number| dice.series(number)).collect();
        let file = calendar(events.trim_end(), &[]);
        let ours = inspect(&file, &range).await;
        assert_eq!(ours.skipped, [""; 0], "seed {seed}");
        assert_eq!(differences(&ours, &file, range), [], "seed {seed}");
        occurrences += ours.events.len();
    }
    eprintln!("{occurrences} occurrences");
    assert!(occurrences > 5000);
}

#[tokio::test]
#[ignore = "needs recurring-ical-events"]
async fn edges_agree_with_an_independent_reader() {
    let file = calendar(
        "BEGIN:VTIMEZONE|TZID:Ours|BEGIN:STANDARD|DTSTART:16010101T030000|TZOFFSETFROM:+1100|TZOFFSETTO:+1000\
         |RRULE:FREQ=YEARLY;BYDAY=1SU;BYMONTH=4|END:STANDARD|BEGIN:DAYLIGHT|DTSTART:16010101T020000\
         |TZOFFSETFROM:+1000|TZOFFSETTO:+1100|RRULE:FREQ=YEARLY;BYDAY=1SU;BYMONTH=10|END:DAYLIGHT|END:VTIMEZONE",
        &[
            "UID:1|SUMMARY:gap and repeat|DTSTART;TZID=Europe/Berlin:20240101T023000|RRULE:FREQ=DAILY;COUNT=400",
            "UID:2|SUMMARY:own zone|DTSTART;TZID=Ours:20240107T090000|RRULE:FREQ=WEEKLY",
            "UID:3|SUMMARY:31st|DTSTART:20240131T090000Z|RRULE:FREQ=MONTHLY;COUNT=9",
            "UID:4|SUMMARY:leap day|DTSTART;VALUE=DATE:20000229|RRULE:FREQ=YEARLY",
            "UID:5|SUMMARY:edge weeks|DTSTART:20200101T090000|RRULE:FREQ=YEARLY;BYWEEKNO=1,53;BYDAY=MO,FR,SU",
            "UID:6|SUMMARY:before|DTSTART;TZID=US/Eastern:20240205T090000|RRULE:FREQ=WEEKLY;COUNT=12",
            "UID:6|SUMMARY:after|RECURRENCE-ID;RANGE=THISANDFUTURE;TZID=US/Eastern:20240219T090000\
             |DTSTART;TZID=US/Eastern:20240221T140000",
            "UID:7|SUMMARY:seconds|DTSTART:20240301T235900Z|RRULE:FREQ=SECONDLY;INTERVAL=7;COUNT=30;BYMINUTE=0,59",
            "UID:8|SUMMARY:last of the week|DTSTART:20240101T090000Z|RRULE:FREQ=WEEKLY;BYDAY=MO,WE,FR;BYSETPOS=-1",
        ],
    );
    let range = ["2024-01-01", "2029-01-01"];
    let ours = inspect(&file, &range).await;
    assert!(ours.events.len() > 900);
    assert_eq!(differences(&ours, &file, range), []);
}
