//! Asks the service what has happened: in place of webhooks, or to catch up on those that were missed.
//!
//! Each timer is one source's turn, and commits its events with its place. A turn that fails is taken again.

mod backlog;
mod ci;
mod deliveries;
mod heard;
mod issues;
mod repository;

use crate::payload::{fingerprint, seconds_before};
use crate::refusals::reason;
use crate::{api::Api, settings::Settings, state::State};
use deliveries::Deliveries;
use heard::Heard;
use jiff::Timestamp;
use reeve_sdk::Event;
use reeve_sdk::channel::{Failure, Input, Output, action::timer};
use repository::Polled;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, VecDeque};

/// What is this new may not be listed yet, so it is asked for again.
const OVERLAP_SECONDS: i64 = 60;
/// A repository is caught up on from its first event, which may be an old one that was delivered again.
const OLDEST_START_SECONDS: i64 = 600;
const REMEMBERED_SKIPS: usize = 500;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Progress {
    /// By their names in the settings.
    repositories: BTreeMap<String, Polled>,
    heard: Heard,
    deliveries: Option<Deliveries>,
    /// Counts through the three above.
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
            let polled = progress.heard.take(name).map_or_else(|| Polled::begin(api, name), Ok)?;
            progress.repositories.insert(name.clone(), polled);
        }
    }
    if !settings.polls_what_it_hears() || !input.has_secret("webhook_secret") {
        progress.heard = Heard::default();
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

/// Has the repository of a webhook polled from now on. Returns whether `progress` changed.
pub fn hear(
    settings: &Settings,
    api: &Api,
    progress: &mut Progress,
    input: &Input,
    output: &mut Output,
) -> bool {
    let Some(repository) = api.sources().pop() else { return false };
    let is_listed = settings.polls(&repository.full_name)
        || progress.repositories.values().any(|polled| polled.repository.id == repository.id);
    if is_listed || !settings.polls_what_it_hears() {
        return false;
    }
    if progress.sources() == 0 {
        output.actions.push(timer(settings.pause_seconds(input) * 1000));
    }
    let now = Timestamp::from_second((input.now() / 1000).cast_signed()).unwrap_or_default();
    let first = output.events.iter().filter_map(|event| event.time.parse().ok()).min().unwrap_or(now);
    progress.heard.note(api, repository, first.max(seconds_before(now, OLDEST_START_SECONDS)))
}

pub fn take_turn(settings: &Settings, api: &Api, mut state: State, input: &Input) -> Result<Output, Failure> {
    let progress = &mut state.polling;
    let is_alone = progress.sources() == 1 && progress.heard.count() == 0;
    let heard = progress.turn.checked_sub(progress.repositories.len()).and_then(|at| progress.heard.nth(at));
    let is_heard = heard.is_some();
    let polled = heard.or(progress.repositories.values_mut().nth(progress.turn));
    let turn = match (polled, &mut progress.deliveries) {
        (Some(repository), _) => repository.take_turn(api),
        (None, Some(deliveries)) => deliveries.take_turn(settings, api),
        (None, None) => return Ok(Output::default()),
    };
    api.halted()?;
    let Turn { mut events, is_finished } = match turn {
        // One that is deleted or closed to Reeve keeps its place, and holds up no other.
        Err(failure @ Failure::Refused(_)) if !is_alone => {
            api.skip(reason(&failure).into());
            Turn { events: Vec::new(), is_finished: true }
        }
        turn => turn?,
    };
    progress.turn = (progress.turn + usize::from(is_finished)) % progress.sources();
    let is_round_over = is_finished && progress.turn == 0;
    if is_round_over {
        progress.heard.forget_silent();
    }
    // The host would only drop them.
    events.retain(|event| !(is_heard && event.author.own));
    state.collaborators.mark(api, &mut events, input.now());
    let pause = if is_round_over { settings.pause_seconds(input) } else { 0 };
    let skipped = api.take_skipped().into_iter().filter(|reason| progress.is_news(reason)).collect();
    Ok(Output { events, skipped, actions: vec![timer(pause * 1000)], state: Some(state.write()) })
}

impl Progress {
    fn sources(&self) -> usize {
        self.repositories.len() + self.heard.count() + usize::from(self.deliveries.is_some())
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
