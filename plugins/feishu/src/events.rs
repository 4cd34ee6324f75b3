//! Turns messages and button presses into events.

use crate::common::rooms::{Access, Room, Rooms};
use crate::common::{NoEvent, decision, items, need_id, rfc3339, some, text};
use crate::{Account, Address, api, content};
use reeve_sdk::channel::Failure;
use reeve_sdk::{Author, Event};
use serde_json::{Value, json};

pub struct Reader<'a> {
    own: &'a Account,
    /// Absent when Feishu cannot be asked, as for a saved file.
    rooms: Option<&'a mut Rooms>,
    now: u64,
}

impl<'a> Reader<'a> {
    pub fn new(own: &'a Account, rooms: Option<&'a mut Rooms>, now: u64) -> Self {
        Self { own, rooms, now }
    }

    /// From an envelope, the bare event, or a message as the API lists it.
    pub fn event(&mut self, payload: &Value) -> Result<Event, NoEvent> {
        let event = if payload["event"].is_object() { &payload["event"] } else { payload };
        let kind = match some(&payload["header"]["event_type"]) {
            Some(kind) => kind,
            None if payload["uuid"].is_string() => "an event of schema 1.0",
            None if event["message"].is_object() => "im.message.receive_v1",
            None if event["operator"].is_object() && event["action"].is_object() => "card.action.trigger",
            None if event["body"].is_object() => return self.listed(event, false),
            None => "unknown",
        };
        match kind {
            "im.message.receive_v1" => {
                let message = &event["message"];
                self.message(message, &event["sender"], message["chat_type"] == "p2p")
            }
            "card.action.trigger" => self.press(event, &payload["header"]),
            _ => Err(NoEvent::Unused(format!("`{kind}`: this kind of event is not used"))),
        }
    }

    pub fn listed(&mut self, message: &Value, is_direct: bool) -> Result<Event, NoEvent> {
        self.message(message, &message["sender"], is_direct)
    }

    /// Its key is the message's id: Feishu may send one message under two event ids.
    fn message(&mut self, message: &Value, sender: &Value, is_direct: bool) -> Result<Event, NoEvent> {
        let (words, author) = (content::words(message)?, author(sender, self.own)?);
        let (id, chat) =
            (need_id(&message["message_id"], "message_id")?, need_id(&message["chat_id"], "chat_id")?);
        let root = some(&message["root_id"]);
        // A topic begun under a mere reply would be another thread than this.
        let in_topic = some(&message["thread_id"]).is_some() || root.is_none() && !is_direct;
        let address =
            Address { chat: chat.into(), root: root.unwrap_or(id).into(), message: id.into(), in_topic };
        let is_reeve = |mention: &Value| match self.own.open_id.as_str() {
            "" => mention["mentioned_type"] == "bot",
            _ => self.own.is(some(&mention["id"]["open_id"]).unwrap_or(text(&mention["id"]))),
        };
        let is_mentioned = items(&message["mentions"]).iter().any(is_reeve);
        let time = number(&message["create_time"]).map(rfc3339).unwrap_or_default();
        let room = self.room(chat, is_direct)?;
        let mut data = room.data(chat);
        if is_direct && !is_mentioned {
            data["mentioned"] = false.into();
        }
        let addressed = is_direct || is_mentioned;
        Ok(Event { addressed, time, data: data.to_string(), ..event(&address, &room, author, words) })
    }

    /// The callback names no thread, so the button's value does.
    fn press(&mut self, press: &Value, header: &Value) -> Result<Event, NoEvent> {
        let (value, context) = (&press["action"]["value"], &press["context"]);
        let command = decision(text(&value["verb"]), text(&value["approval"]))?;
        let id = need_id(&press["operator"]["open_id"], "operator.open_id")?;
        let address = Address {
            chat: need_id(&context["open_chat_id"], "context.open_chat_id")?.into(),
            root: need_id(&value["root"], "action.value.root")?.into(),
            message: need_id(&context["open_message_id"], "context.open_message_id")?.into(),
            in_topic: value["in_topic"] == true,
        };
        let author = Author { id: id.into(), name: id.into(), human: true, own: false };
        let event = event(&address, &self.room(&address.chat, false)?, author, command);
        // This header counts microseconds, and others milliseconds.
        let at = number(&header["create_time"]).map(|at| if at > 1 << 47 { at / 1000 } else { at });
        Ok(Event {
            key: format!("{}/press/{id}/{}", event.key, text(&header["event_id"])),
            time: at.map(rfc3339).unwrap_or_default(),
            addressed: true,
            ..event
        })
    }

    /// A chat that nothing is known of counts as closed.
    fn room(&mut self, id: &str, is_direct: bool) -> Result<Room, Failure> {
        let assumed = Room::unnamed(id, if is_direct { Access::Direct } else { Access::Closed });
        let Some(rooms) = &mut self.rooms else { return Ok(assumed) };
        // Direct chats are remembered too, since no listing names them.
        let ask = || match is_direct {
            true => Ok(assumed.clone()),
            false => api::get(&format!("/im/v1/chats/{id}"), &[]).map(|chat| describe(id, &chat["data"])),
        };
        match rooms.get(id, self.now, ask) {
            Err(Failure::Refused(_)) => Ok(assumed),
            outcome => outcome,
        }
    }
}

fn describe(id: &str, chat: &Value) -> Room {
    let access = match () {
        () if chat["chat_mode"] == "p2p" => Access::Direct,
        () if chat["chat_type"] == "public" => Access::Open,
        () => Access::Closed,
    };
    Room {
        name: some(&chat["name"]).unwrap_or(id).into(),
        access: access.shared_if(chat["external"] == true),
    }
}

pub fn author(sender: &Value, own: &Account) -> Result<Author, NoEvent> {
    let id = if sender["sender_id"].is_object() { &sender["sender_id"]["open_id"] } else { &sender["id"] };
    let id = need_id(id, "sender")?;
    let (name, own) = (some(&sender["sender_name"]).unwrap_or(id).into(), own.is(id));
    Ok(Author { id: id.into(), name, human: sender["sender_type"] == "user" && !own, own })
}

/// Times come as strings.
pub fn number(value: &Value) -> Option<u64> {
    value.as_u64().or_else(|| value.as_str()?.parse().ok())
}

fn event(address: &Address, room: &Room, author: Author, text: String) -> Event {
    Event {
        key: address.message.clone(),
        kind: "message".into(),
        thread: format!("{}/{}", address.chat, address.root),
        group: room.name.clone(),
        audience: room.audience(&address.chat),
        author,
        text,
        time: String::new(),
        addressed: false,
        reply_to: json!(address).to_string(),
        data: room.data(&address.chat).to_string(),
    }
}
