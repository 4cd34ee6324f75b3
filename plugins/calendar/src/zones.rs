//! Turns wall times into instants, by the zone that a calendar names or defines.

use crate::{
    budget::{Budget, Share},
    clock::{Form, Written, civil, timestamp, wall},
    expansion::expand,
    rule::Rule,
    syntax::{Component, quoted},
    zone_names,
};
use jiff::{
    civil::date,
    tz::{AmbiguousOffset, TimeZone},
};
use std::{collections::BTreeMap, ops::ControlFlow, rc::Rc};

const LONGEST_NAME: usize = 200;
const MOST_ZONES: usize = 1000;

#[derive(Clone)]
pub enum Zone {
    Known(TimeZone),
    /// In order, and never empty.
    Defined(Rc<[Change]>),
}

#[derive(Clone, Copy)]
pub struct Change {
    at: i64,
    before: i32,
    after: i32,
}

impl Zone {
    pub const UTC: Self = Self::Known(TimeZone::UTC);

    /// A time in a gap, or one that comes twice, takes the offset from before the change.
    pub fn instant(&self, wall: i64) -> i64 {
        let offset = match self {
            Self::Known(zone) => match zone.to_ambiguous_timestamp(civil(wall)).offset() {
                AmbiguousOffset::Unambiguous { offset: before }
                | AmbiguousOffset::Gap { before, .. }
                | AmbiguousOffset::Fold { before, .. } => before.seconds(),
            },
            Self::Defined(changes) => {
                offset_after(changes, |change| change.at + i64::from(change.before.max(change.after)) <= wall)
            }
        };
        wall - i64::from(offset)
    }

    pub fn offset(&self, instant: i64) -> i32 {
        match self {
            Self::Known(zone) => zone.to_offset(timestamp(instant)).seconds(),
            Self::Defined(changes) => offset_after(changes, |change| change.at <= instant),
        }
    }

    pub fn wall(&self, instant: i64) -> i64 {
        instant + i64::from(self.offset(instant))
    }
}

fn offset_after(changes: &[Change], has_passed: impl Fn(&Change) -> bool) -> i32 {
    changes.partition_point(has_passed).checked_sub(1).map_or(changes[0].before, |last| changes[last].after)
}

/// The zones of one calendar.
pub struct Zones<'a> {
    /// For dates, and for times that name no zone.
    pub floating: Zone,
    /// In which a series that is written in UTC recurs.
    pub home: Zone,
    /// What was assumed in place of a zone.
    pub doubts: Vec<String>,
    definitions: BTreeMap<String, &'a Component<'a>>,
    resolved: BTreeMap<String, Zone>,
    budget: &'a Budget,
}

impl<'a> Zones<'a> {
    pub fn new(calendar: &'a Component<'a>, configured: Option<&TimeZone>, budget: &'a Budget) -> Self {
        let definitions = calendar
            .named("VTIMEZONE")
            .map(|zone| (normal(&zone.text("TZID", LONGEST_NAME)), zone))
            .collect();
        let (floating, home) = (Zone::UTC, Zone::UTC);
        let mut zones =
            Self { floating, home, doubts: Vec::new(), definitions, resolved: BTreeMap::new(), budget };
        zones.home = zones.find(&normal(&calendar.text("X-WR-TIMEZONE", LONGEST_NAME))).unwrap_or(Zone::UTC);
        zones.floating = configured.cloned().map_or(zones.home.clone(), Zone::Known);
        zones
    }

    pub fn named(&mut self, name: &str) -> Result<Zone, String> {
        let key = normal(name);
        if let Some(zone) = self.resolved.get(&key) {
            return Ok(zone.clone());
        }
        if self.resolved.len() >= MOST_ZONES {
            return Err(format!("the calendar names more than {MOST_ZONES} zones"));
        }
        let zone = self.find(&key).unwrap_or_else(|why| {
            self.doubts.push(format!(
                "the zone {} {why}, so its times are read as if they named none",
                quoted(name)
            ));
            self.floating.clone()
        });
        self.resolved.insert(key, zone.clone());
        Ok(zone)
    }

    fn find(&self, name: &str) -> Result<Zone, String> {
        if let Some(zone) = zone_names::official(name) {
            return Ok(Zone::Known(zone));
        }
        let defined = match self.definitions.get(name) {
            Some(zone) => define(zone, &self.budget.share()).map_err(|why| format!("is faulty ({why})")),
            None => Err("is unknown".into()),
        };
        defined.or_else(|why| zone_names::informal(name).map(Zone::Known).ok_or(why))
    }
}

/// A name is escaped in one place and quoted in another.
fn normal(name: &str) -> String {
    name.chars()
        .filter(|character| !matches!(character, '\\' | '"'))
        .take(LONGEST_NAME)
        .collect::<String>()
        .to_lowercase()
}

fn define(zone: &Component<'_>, share: &Share<'_>) -> Result<Zone, String> {
    // Exchange starts its rules in 1601.
    let (first, last) = (wall(date(1900, 1, 1).into()), wall(date(2200, 1, 1).into()));
    let mut changes = Vec::new();
    for part in zone.named("STANDARD").chain(zone.named("DAYLIGHT")) {
        let value = |name| part.first(name).map(|property| property.value).ok_or(format!("it lacks {name}"));
        let offset = |name| {
            zone_names::offset(value(name)?)
                .map(|offset| offset.seconds())
                .ok_or(format!("its {name} is no offset"))
        };
        let (before, after) = (offset("TZOFFSETFROM")?, offset("TZOFFSETTO")?);
        let shift = i64::from(before);
        let local = |time: Written| if time.form == Form::Utc { time.wall + shift } else { time.wall };
        let start = local(Written::parse(value("DTSTART")?)?);
        let mut add = |onset: i64| changes.push(Change { at: onset - shift, before, after });
        add(start);
        for onset in part.all("RDATE").flat_map(|property| property.values()) {
            share.spend(1)?;
            add(local(Written::parse(onset)?));
        }
        for rule in part.all("RRULE") {
            let rule = Rule::parse(rule.value)?;
            let end = rule.until.map_or(last, |until| last.min(local(until) + 1));
            expand(&rule, start, first..end, share, |onset| {
                add(onset);
                ControlFlow::Continue(())
            })?;
        }
    }
    if changes.is_empty() {
        return Err("it has no offsets".into());
    }
    changes.sort_by_key(|change| change.at);
    Ok(Zone::Defined(changes.into()))
}
