//! The generated side of `wit/`, and the conversions that the worlds share.

use crate::Fault;
use reeve_core::event::{Author, Event, Trigger};
use reeve_protocol::{Audience, Role};
use serde::de::DeserializeOwned;

// One world that includes all four, so that they share types. Each links only its own imports.
wasmtime::component::bindgen!({
    path: "../../wit",
    inline: "
        package reeve:host;
        world every {
            include reeve:plugin/filter@0.1.0;
            include reeve:plugin/channel@0.1.0;
            include reeve:plugin/worker@0.1.0;
            include reeve:plugin/tool@0.1.0;
        }",
    world: "reeve:host/every",
    imports: { "reeve:plugin/log": trappable, default: async | trappable },
    exports: { default: async },
});

pub(crate) use exports::reeve::plugin::{calling, filtering, setup, stepping, translating};
pub(crate) use reeve::plugin::{capabilities, log, service, types};

/// Reads the JSON that a component returned as `what`.
pub(crate) fn json<T: DeserializeOwned>(what: &str, text: &str) -> Result<T, Fault> {
    serde_json::from_str(text).map_err(|error| Fault::invalid(what, error))
}

impl From<&Trigger> for types::Trigger {
    fn from(trigger: &Trigger) -> Self {
        Self {
            id: trigger.id.clone(),
            source: trigger.source.clone(),
            role: match trigger.role {
                Role::Outsider => types::Role::Outsider,
                Role::Service => types::Role::Service,
                Role::Member => types::Role::Member,
                Role::Owner => types::Role::Owner,
            },
            person: trigger.person.clone(),
            event: (&trigger.event).into(),
        }
    }
}

impl From<&Event> for types::Event {
    fn from(event: &Event) -> Self {
        let Author { id, name, human, own } = event.author.clone();
        Self {
            key: event.key.clone(),
            kind: event.kind.clone(),
            thread: event.thread.clone(),
            group: event.group.clone(),
            audience: match &event.audience {
                Audience::Public => types::Audience::Public,
                Audience::Team => types::Audience::Team,
                Audience::Private(conversation) => types::Audience::Private(conversation.clone()),
            },
            author: types::Author { id, name, human, own },
            text: event.text.clone(),
            time: event.time.clone(),
            addressed: event.addressed,
            reply_to: event.reply_to.to_string(),
            data: event.data.to_string(),
        }
    }
}

impl TryFrom<types::Event> for Event {
    type Error = Fault;

    fn try_from(event: types::Event) -> Result<Self, Fault> {
        let types::Author { id, name, human, own } = event.author;
        Ok(Self {
            key: event.key,
            kind: event.kind,
            thread: event.thread,
            group: event.group,
            audience: match event.audience {
                types::Audience::Public => Audience::Public,
                types::Audience::Team => Audience::Team,
                types::Audience::Private(conversation) => Audience::Private(conversation),
            },
            author: Author { id, name, human, own },
            text: event.text,
            time: event.time,
            addressed: event.addressed,
            reply_to: json("`reply-to`", &event.reply_to)?,
            data: json("`data`", &event.data)?,
        })
    }
}
