//! Asks the service what has happened: in place of webhooks, or to catch up on those that were missed.
//!
//! Each timer is one source's turn, and commits its events with its place. A turn that fails is taken again.

mod backlog;
mod ci;
mod deliveries;
mod issues;
mod repository;

use crate::payload::{fingerprint, seconds_before};
use crate::refusals::reason;
use crate::{api::Api, settings::Settings, state::State};
use deliveries::Deliveries;
use jiff::Timestamp;
use reeve_sdk::Event;
use reeve_sdk::channel::{Failure, Input, Output, action::timer};
use repository::Polled;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, VecDeque};

/// What is this new may not be listed yet, so it is asked for again.
const OVERLAP_SECONDS: i64 = 60;
const REMEMBERED_SKIPS: usize = 500;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Progress {
    /// By their names in the settings.
    repositories: BTreeMap<String, Polled>,
    deliveries: Option<Deliveries>,
    /// Counts through the repositories, and then the deliveries.
    turn: usize,
    /// So that what is read twice is counted once.
    skipped: VecDeque<String>,
}

struct Turn {
    events: Vec<Event>,
    is_finished: bool,
}

/// A new source begins now: its past is not replayed.
pub fn start(settings: &Settings, api: &Api, mut state: State, input: &Input) -> Result<Output, Failure> {
    let progress = &mut state.polling;
    progress.repositories.retain(|name, _| settings.polls(name));
    for name in &settings.repositories {
        if !progress.repositories.contains_key(name) {
            progress.repositories.insert(name.clone(), Polled::begin(api, name)?);
        }
    }
    if settings.app_id.is_none() || !input.has_secret("webhook_secret") {
        progress.deliveries = None;
    } else if progress.deliveries.is_none() {
        progress.deliveries = Some(Deliveries::begin(api)?);
    }
    progress.turn = 0;
    let actions = if progress.sources() > 0 { vec![timer(0)] } else { Vec::new() };
    state.account = Some(api.account.clone());
    Ok(Output { actions, state: Some(state.write()), ..Output::default() })
}

pub fn take_turn(settings: &Settings, api: &Api, mut state: State, input: &Input) -> Result<Output, Failure> {
    let progress = &mut state.polling;
    let is_alone = progress.sources() == 1;
    let turn = match (progress.repositories.values_mut().nth(progress.turn), &mut progress.deliveries) {
        (Some(repository), _) => repository.take_turn(api),
        (None, Some(deliveries)) => deliveries.take_turn(settings, api),
        (None, None) => return Ok(Output::default()),
    };
    api.halted()?;
    let Turn { events, is_finished } = match turn {
        // One that is deleted or closed to Reeve keeps its place, and holds up no other.
        Err(failure @ Failure::Refused(_)) if !is_alone => {
            api.skip(reason(&failure).into());
            Turn { events: Vec::new(), is_finished: true }
        }
        turn => turn?,
    };
    progress.turn = (progress.turn + usize::from(is_finished)) % progress.sources();
    let pause = if is_finished && progress.turn == 0 { settings.pause_seconds(input) } else { 0 };
    let skipped = api.take_skipped().into_iter().filter(|reason| progress.is_news(reason)).collect();
    Ok(Output { events, skipped, actions: vec![timer(pause * 1000)], state: Some(state.write()) })
}

impl Progress {
    fn sources(&self) -> usize {
        self.repositories.len() + usize::from(self.deliveries.is_some())
    }

    fn is_news(&mut self, skip: &str) -> bool {
        let skip = fingerprint(skip);
        let is_new = !self.skipped.contains(&skip);
        if is_new {
            self.skipped.truncate(REMEMBERED_SKIPS - 1);
            self.skipped.push_front(skip);
        }
        is_new
    }
}

/// Where to go on from, after a listing that the service began at `date`.
fn advanced(since: Timestamp, date: Option<Timestamp>) -> Timestamp {
    date.map_or(since, |date| since.max(seconds_before(date, OVERLAP_SECONDS)))
}
