//! The Feishu and Lark channel: events over the long connection or webhooks, and messages through the API.

mod api;
mod common;
mod content;
mod delivery;
mod events;
mod history;
mod layout;
mod missed;
mod socket;

use common::{gap::Gap, object, record, refused, rooms::Rooms, with_state};
use events::Reader;
use reeve_sdk::channel::{Channel, Failure, Input, Message, Output, action};
use serde::{Deserialize, Serialize};
use serde_json::json;
use socket::Socket;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Feishu {
    /// `reeve inspect` has none.
    #[serde(default)]
    app_id: String,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct State {
    own: Account,
    rooms: Rooms,
    gap: Gap<missed::Page>,
    /// Absent when events come by webhook.
    socket: Option<Socket>,
}

/// Events name the bot by its open id, and listings by its app's id. What is not known is empty.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Account {
    open_id: String,
    app_id: String,
}

/// An event's `reply-to`. The host stores it, so a field may be added only if it is optional.
#[derive(Serialize, Deserialize)]
struct Address {
    chat: String,
    /// The thread's first message.
    root: String,
    message: String,
    /// Answers go into a topic, and not into the chat's main flow.
    in_topic: bool,
}

impl Account {
    fn is(&self, id: &str) -> bool {
        !id.is_empty() && (id == self.open_id || id == self.app_id)
    }
}

impl Channel for Feishu {
    fn receive(&self, input: &Input, state: &str) -> Result<Output, Failure> {
        let now = input.now();
        with_state(state, |state: &mut State, output| {
            let mut reader =
                Reader::new(&state.own, (input.kind != "inspect").then_some(&mut state.rooms), now);
            match input.kind.as_str() {
                "webhook" | "inspect" => return webhook(&input.body, &mut reader, output),
                "frame" => {
                    let socket = state.socket.as_mut().ok_or_else(|| refused("no socket was asked for"))?;
                    return socket.receive(&input.body, now, &mut reader, output);
                }
                "timer" => state.gap.advance(now, output, |page, since, output| {
                    missed::fetch(page, since, &mut reader, output)
                }),
                "start" => {
                    state.own = self.own_account()?;
                    state.socket = None;
                    if !takes_webhooks(input)? {
                        state.socket = Some(Socket::open(output)?);
                        return Ok(());
                    }
                    state.gap.open(now, missed::first_pages(&state.rooms));
                }
                "connected" => state.gap.open(now, missed::first_pages(&state.rooms)),
                other => {
                    output.skipped.push(format!("feishu takes no `{other}` input"));
                    return Ok(());
                }
            }
            let next_ping = state.socket.as_mut().map_or(u64::MAX, |socket| socket.ping(now, output));
            output.actions.push(action::timer(state.gap.wait(now).min(next_ping)));
            Ok(())
        })
    }

    fn deliver(&self, message: &Message, state: &str) -> Result<String, Failure> {
        match message.kind.as_str() {
            "reply" => delivery::reply(message),
            "post" => delivery::post(message),
            "status" => delivery::status(message),
            "reaction" => delivery::reaction(message),
            "history" => history::read(&delivery::address(message)?, &common::state::<State>(state)?.own),
            other => Err(refused(format!("feishu delivers no `{other}`"))),
        }
    }
}

impl Feishu {
    fn own_account(&self) -> Result<Account, Failure> {
        if self.app_id.trim().is_empty() {
            return Err(refused("set `app_id` to the app's id, `cli_…`"));
        }
        let info = api::get("/bot/v3/info", &[])?;
        let open_id = common::some(&info["bot"]["open_id"]).ok_or_else(|| refused("the app has no bot"))?;
        Ok(Account { open_id: open_id.into(), app_id: self.app_id.trim().into() })
    }
}

fn takes_webhooks(input: &Input) -> Result<bool, Failure> {
    match (input.has_secret("encrypt_key"), input.has_secret("verification_token")) {
        (key, token) if key == token => Ok(key),
        _ => Err(refused(
            "webhooks need both `encrypt_key` and `verification_token`; the long connection, neither",
        )),
    }
}

fn webhook(body: &[u8], reader: &mut Reader, output: &mut Output) -> Result<(), Failure> {
    let payload = object(body)?;
    if payload["encrypt"].is_string() {
        return Err(Failure::Malformed("the event is still encrypted".into()));
    }
    // A button's callback may hold only what Feishu is to show.
    let mut answer = json!({});
    if payload["type"] == "url_verification" {
        answer["challenge"] = payload["challenge"].clone();
    } else {
        record(reader.event(&payload), output)?;
    }
    output.actions.push(action::respond(answer));
    Ok(())
}

reeve_sdk::export_channel!(Feishu);
