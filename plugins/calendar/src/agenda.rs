//! The channel's state: what is coming, and what has been announced. Times are in seconds.

use crate::{
    clock::{DAY, Form, Written},
    document::Reading,
    occurrence::{Occurrence, digest},
    series::Window,
    syntax::quoted,
};
use reeve_sdk::channel::{Failure, Output, action};
use serde::{Deserialize, Serialize};
use serde_json::json;
use std::collections::{BTreeMap, BTreeSet};

const VERSION: u32 = 1;
/// How long triggers go on while the calendar cannot be fetched.
const HORIZON: i64 = 14 * DAY;
/// After a start, how long to wait for a fresh calendar before trusting the stored one.
const HOLD: i64 = 40;
/// Timers stand still while a machine sleeps, and do not follow a clock that is set.
const LONGEST_WAIT: i64 = 300;

#[derive(Clone, Copy)]
pub struct Timing {
    pub now: i64,
    pub lead: i64,
    pub grace: i64,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Agenda {
    version: u32,
    /// When the channel first ran. What began earlier is not its business.
    since: i64,
    held_until: Option<i64>,
    upcoming: Vec<Occurrence>,
    /// The [`marks`] of what was announced, each with its start.
    announced: BTreeMap<String, i64>,
    /// Digests of the last reading's faults, so that each is recorded once.
    faults: BTreeSet<String>,
}

/// Some feeds make up new `UID`s for every request, so a title at a time also counts as the same.
fn marks(occurrence: &Occurrence) -> [String; 2] {
    [digest(&occurrence.key()), digest(&format!("{} {}", occurrence.start, occurrence.title()))]
}

impl Agenda {
    pub fn load(state: &str, now: i64) -> Result<Self, Failure> {
        let first = || Self { version: VERSION, since: now, ..Self::default() };
        Ok(crate::versioned::read(state, VERSION)?.unwrap_or_else(first))
    }

    pub fn window(&self, Timing { now, lead, grace }: Timing) -> Window {
        let at = |wall| Written { wall, form: Form::Utc };
        let (from, to) = (at(self.since.max(now - grace)), Some(at(now + lead + HORIZON)));
        Window { from, to, most_of_one: 2000, most: 5000 }
    }

    /// An event may have been cancelled while the host was down.
    pub fn start(mut self, timing: Timing) -> Output {
        self.held_until.get_or_insert(timing.now + HOLD);
        self.save(timing, Output::default())
    }

    pub fn replace(mut self, reading: Reading, timing: Timing) -> Output {
        let Reading { mut occurrences, mut skipped, partial } = reading;
        let known = std::mem::replace(&mut self.faults, skipped.iter().map(|fault| digest(fault)).collect());
        skipped.retain(|fault| !known.contains(&digest(fault)));
        occurrences.retain(|it| !marks(it).iter().any(|mark| self.announced.contains_key(mark)));
        // Those that are too late stay to be recorded as missed.
        self.upcoming.retain(|known| {
            known.start < timing.now - timing.grace
                || partial.as_ref().is_some_and(|read| !read.contains(&known.details.uid))
        });
        self.upcoming.append(&mut occurrences);
        self.upcoming.sort_by_key(|occurrence| occurrence.start);
        let mut output = self.announce(timing);
        output.skipped.append(&mut skipped);
        output
    }

    pub fn announce(mut self, timing: Timing) -> Output {
        let Timing { now, lead, grace } = timing;
        let due = self.upcoming.partition_point(|occurrence| occurrence.start - lead <= now);
        let (missed, due): (Vec<_>, Vec<_>) =
            self.upcoming.drain(..due).partition(|it| it.start < now - grace);
        let mut output = Output::default();
        for occurrence in due {
            self.announced.extend(marks(&occurrence).map(|mark| (mark, occurrence.start)));
            let mut event = occurrence.event();
            if now - occurrence.start >= 60 {
                event.text +=
                    &format!("\n\nThis comes late: it began {} min ago.", (now - occurrence.start) / 60);
            }
            output.events.push(event);
        }
        output.skipped.extend(missed.last().map(|last| {
            let (count, title) = (missed.len(), quoted(last.title()));
            format!(
                "missed {count} that began over {} min ago; the last was {title} at {}",
                grace / 60,
                last.time
            )
        }));
        self.announced.retain(|_, start| *start >= now - grace);
        self.held_until = None;
        self.save(timing, output)
    }

    fn save(self, Timing { now, lead, .. }: Timing, mut output: Output) -> Output {
        if let Some(next) = self.upcoming.first() {
            let wait = ((next.start - lead).max(self.held_until.unwrap_or(now)) - now).clamp(0, LONGEST_WAIT);
            output.actions.push(action::timer(wait.unsigned_abs() * 1000));
        }
        Output { state: Some(json!(self).to_string()), ..output }
    }
}
