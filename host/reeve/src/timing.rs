//! Local times: when a schedule runs next, and when quiet hours end.

use jiff::{
    Timestamp,
    civil::{Date, Time},
    tz::TimeZone,
};
use reeve_core::router::When;
use reeve_protocol::Millis;
use schemars::JsonSchema;
use serde::Deserialize;

const DAYS: [&str; 7] = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"];
const MOST_MINUTES: u32 = 366 * 24 * 60;

pub fn timestamp(time: Millis) -> Timestamp {
    i64::try_from(time).ok().and_then(|time| Timestamp::from_millisecond(time).ok()).unwrap_or(Timestamp::MAX)
}

fn zone(name: &str) -> Result<TimeZone, String> {
    TimeZone::get(name).map_err(|_| format!("`{name}` is no time zone; use a name such as Europe/Berlin"))
}

fn clock_time(text: &str) -> Result<Time, String> {
    Time::strptime("%H:%M", text.trim()).map_err(|_| format!("`{text}` is no time of day; write it as 09:00"))
}

/// A time that a clock change skips moves forward, and one that it repeats counts once.
fn instant(date: Date, time: Time, zone: &TimeZone) -> Option<Millis> {
    zone.to_timestamp(date.to_datetime(time)).ok()?.as_millisecond().try_into().ok()
}

fn next_at(time: Time, zone: &TimeZone, after: Millis, is_wanted: impl Fn(Date) -> bool) -> Option<Millis> {
    let today = zone.to_datetime(timestamp(after)).date();
    let days = today.series(jiff::Span::new().days(1)).take(9).filter(|date| is_wanted(*date));
    days.filter_map(|date| instant(date, time, zone)).find(|&due| due > after)
}

/// The first run after `after`. An error is worded for whoever wrote `when`.
pub fn next_run(when: &When, after: Millis) -> Result<Millis, String> {
    match when {
        When { in_minutes: Some(minutes @ 1..=MOST_MINUTES), time: None, date: None, days: None, .. } => {
            Ok(after + u64::from(*minutes) * 60_000)
        }
        When { in_minutes: None, time: Some(time), time_zone: Some(name), date: Some(date), days: None } => {
            let date = date.parse().map_err(|_| format!("`{date}` is no date; write it as 2030-01-31"))?;
            let due = instant(date, clock_time(time)?, &zone(name)?);
            due.filter(|&due| due > after).ok_or("that time has passed".into())
        }
        When { in_minutes: None, time: Some(time), time_zone: Some(name), date: None, days: Some(days) } => {
            if let Some(day) = days.iter().find(|day| !DAYS.contains(&day.as_str())) {
                return Err(format!("`{day}` is none of {}", DAYS.join(", ")));
            }
            let is_wanted = |date: Date| {
                let name = DAYS[usize::from(date.weekday().to_monday_zero_offset().unsigned_abs())];
                days.iter().any(|day| day == name)
            };
            next_at(clock_time(time)?, &zone(name)?, after, is_wanted).ok_or("`days` is empty".into())
        }
        _ => {
            Err("give `in_minutes` alone (up to a year), or `time` and `time_zone` with `date` or `days`"
                .into())
        }
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(try_from = "WrittenHours")]
#[schemars(with = "WrittenHours")]
pub struct QuietHours {
    from: Time,
    until: Time,
    zone: TimeZone,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct WrittenHours {
    from: String,
    until: String,
    time_zone: String,
}

impl TryFrom<WrittenHours> for QuietHours {
    type Error = String;

    fn try_from(written: WrittenHours) -> Result<Self, String> {
        let (from, until) = (clock_time(&written.from)?, clock_time(&written.until)?);
        Ok(Self { from, until, zone: zone(&written.time_zone)? })
    }
}

impl QuietHours {
    /// When they end, if `now` is within them.
    pub fn end(&self, now: Millis) -> Option<Millis> {
        let time = self.zone.to_datetime(timestamp(now)).time();
        let is_quiet = if self.from <= self.until {
            (self.from..self.until).contains(&time)
        } else {
            time >= self.from || time < self.until
        };
        is_quiet.then(|| next_at(self.until, &self.zone, now, |_| true)).flatten()
    }
}

/// Stands for a [`Timestamp`] in a schema.
#[derive(schemars::JsonSchema)]
#[schemars(inline, description = "", extend("format" = "date-time"))]
pub struct Moment(#[allow(dead_code, reason = "only its type is read")] String);
