//! Unwraps what Slack sends: a socket's envelope, a form, an event's callback, or a bare event.

use crate::common::{NoEvent, items, object, record, some, text, without_bom};
use crate::events::Reader;
use reeve_sdk::channel::{Failure, Output, action};
use serde_json::{Value, json};

pub fn open(body: &[u8], reader: &mut Reader, output: &mut Output) -> Result<(), Failure> {
    let outer = parse(body)?;
    if let Some(id) = some(&outer["envelope_id"]) {
        let acknowledgement = json!({ "envelope_id": id }).to_string();
        output.actions.push(action::text_frame(&acknowledgement));
    }
    let payload = if outer["payload"].is_object() { &outer["payload"] } else { &outer };
    match text(&payload["type"]) {
        "hello" => {}
        "disconnect" => output.actions.push(action::restart()),
        "url_verification" => {
            output.actions.push(action::respond(json!({ "challenge": payload["challenge"] })));
        }
        "block_actions" => record(reader.press(payload), output)?,
        _ if payload["event"].is_object() => {
            reader.learn_own_account(items(&payload["authorizations"]));
            let shared = payload["is_ext_shared_channel"] == true;
            record(reader.event(&payload["event"], shared), output)?;
        }
        "event_callback" => record(Err(NoEvent::Malformed("it has no `event`".into())), output)?,
        _ => record(reader.event(payload, false), output)?,
    }
    Ok(())
}

/// Buttons, slash commands and certificate checks come as forms.
fn parse(body: &[u8]) -> Result<Value, Failure> {
    object(body).or_else(|failure| {
        let field = |name: &str| form_urlencoded::parse(without_bom(body)).find(|(key, _)| key == name);
        match (field("payload"), ["command", "ssl_check"].into_iter().find(|name| field(name).is_some())) {
            _ if without_bom(body).starts_with(b"{") => Err(failure),
            (Some((_, payload)), _) => object(payload.as_bytes()),
            (None, Some(kind)) => Ok(json!({ "type": kind })),
            (None, None) => Err(failure),
        }
    })
}
