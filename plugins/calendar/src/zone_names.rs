//! Zones that a name alone identifies.

use jiff::tz::{Offset, TimeZone};
use strum::IntoEnumIterator;
use windows_timezones::WindowsTimezone;

/// An IANA name, however old, or a Windows name. These outrank a file's own definition, which
/// often holds only this year's rules.
pub fn official(name: &str) -> Option<TimeZone> {
    let iana = |name| TimeZone::get(name).ok().filter(|zone| !zone.is_unknown());
    let windows = || WindowsTimezone::iter().find(|zone| zone.name().eq_ignore_ascii_case(name));
    iana(name).or_else(|| iana(windows()?.tzdb_id()))
}

/// `/vendor.example/2005/Europe/Berlin`, `(GMT+10:00) Canberra, Melbourne, Sydney` or `UTC+03:00`.
pub fn informal(name: &str) -> Option<TimeZone> {
    let mut tails = name.match_indices('/').filter_map(|(at, _)| name.get(at + 1..));
    tails.find_map(official).or_else(|| displayed(name)).or_else(|| Some(TimeZone::fixed(offset(name)?)))
}

/// The lists of places differ between versions and languages of Windows, so one in common is enough.
fn displayed(name: &str) -> Option<TimeZone> {
    let (standard, places) = label(name);
    let likeness = |zone: &WindowsTimezone| {
        let (its_standard, its_places) = label(zone.description());
        let shared = places.iter().filter(|place| its_places.contains(place)).count();
        (shared, its_standard == standard)
    };
    let best = WindowsTimezone::iter().max_by_key(likeness).filter(|zone| likeness(zone).0 > 0);
    match best {
        Some(zone) => official(zone.tzdb_id()),
        None => standard.filter(|_| places.is_empty()).map(TimeZone::fixed),
    }
}

fn label(name: &str) -> (Option<Offset>, Vec<String>) {
    let (standard, places) =
        name.strip_prefix('(').and_then(|rest| rest.split_once(')')).unwrap_or(("", name));
    let places =
        places.split([',', ';', '/']).map(|place| place.trim().to_lowercase().replace(" and ", " & "));
    (offset(standard), places.filter(|place| !place.is_empty()).collect())
}

/// `+0100`, `-000115`, `GMT+2` or `UTC-05:00`.
pub fn offset(text: &str) -> Option<Offset> {
    let text = text.trim().to_ascii_uppercase();
    let text = text.trim_start_matches("UTC").trim_start_matches("GMT").trim();
    let (sign, digits) =
        text.strip_prefix('+').map(|rest| (1, rest)).or(text.strip_prefix('-').map(|rest| (-1, rest)))?;
    let digits = digits.replace([':', '.'], "");
    let scale = [10_000, 100, 1].get(digits.len().checked_sub(1)? / 2)?;
    let number = i32::try_from(digits.parse::<u32>().ok()?).ok()? * scale;
    Offset::from_seconds(sign * (number / 10_000 * 3600 + number / 100 % 100 * 60 + number % 100)).ok()
}
