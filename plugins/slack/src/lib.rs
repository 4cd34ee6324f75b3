//! The Slack channel: events over Socket Mode or the Events API, and messages through the Web API.

mod api;
mod common;
mod content;
mod delivery;
mod envelope;
mod events;
mod files;
mod guests;
mod missed;
mod mrkdwn;

use common::{gap::Gap, refused, rooms::Rooms, text, with_state};
use events::Reader;
use guests::Guests;
use reeve_sdk::channel::{Channel, Failure, Input, Message, Output, action};
use serde::{Deserialize, Serialize};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Slack {}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct State {
    own: Account,
    rooms: Rooms,
    #[serde(default)]
    guests: Guests,
    gap: Gap<missed::Page>,
}

/// Whom the token belongs to. What is not known is empty.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Account {
    user: String,
    bot: String,
    name: String,
}

/// An event's `reply-to`. The host stores it, so a field may be added only if it is optional.
#[derive(Serialize, Deserialize)]
struct Address {
    room: String,
    /// The `ts` of the thread's first message.
    thread: String,
    message: String,
}

impl Channel for Slack {
    fn receive(&self, input: &Input, state: &str) -> Result<Output, Failure> {
        let now = input.now();
        with_state(state, |state: &mut State, output| {
            let known = (input.kind != "inspect").then_some((&mut state.rooms, &mut state.guests));
            let mut reader = Reader::new(&state.own, known, now);
            match input.kind.as_str() {
                "webhook" | "frame" | "inspect" => return envelope::open(&input.body, &mut reader, output),
                "timer" => state.gap.advance(now, output, |page, since, output| {
                    missed::fetch(page, since, &mut reader, output)
                }),
                "start" if input.has_secret("app_token") => {
                    state.own = api::own_account()?;
                    output.actions.push(action::connect(text(&api::open_socket()?["url"])));
                    return Ok(());
                }
                "start" if input.has_secret("signing_secret") => {
                    state.own = api::own_account()?;
                    state.gap.open(now, [missed::FIRST]);
                }
                "start" => {
                    return Err(refused(
                        "set `app_token` for Socket Mode, or `signing_secret` for the Events API",
                    ));
                }
                "connected" => state.gap.open(now, [missed::FIRST]),
                other => {
                    output.skipped.push(format!("slack takes no `{other}` input"));
                    return Ok(());
                }
            }
            output.actions.push(action::timer(state.gap.wait(now)));
            Ok(())
        })
    }

    fn deliver(&self, message: &Message, state: &str) -> Result<String, Failure> {
        let known = common::state::<State>(state)?.own;
        let own = if known.user.is_empty() { api::own_account()? } else { known };
        match message.kind.as_str() {
            "reply" => delivery::reply(message, &own),
            "post" => delivery::post(message, &own),
            "status" => delivery::status(message, &own),
            "reaction" => delivery::reaction(message),
            "history" => delivery::history(message, &own),
            other => Err(refused(format!("slack delivers no `{other}`"))),
        }
    }
}

reeve_sdk::export_channel!(Slack);
