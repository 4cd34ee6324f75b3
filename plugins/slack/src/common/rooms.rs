//! What rooms are called and who can read them, remembered so that few events cost a request.

use reeve_sdk::Audience;
use reeve_sdk::channel::Failure;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

const FRESH_FOR_MS: u64 = 10 * 60_000;
const MOST_ROOMS: usize = 500;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Access {
    /// Anybody in the organisation may join.
    Open,
    Closed,
    /// Reeve and one person.
    Direct,
    /// People of another organisation read along.
    Shared,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Room {
    pub name: String,
    pub access: Access,
}

impl Room {
    pub fn unnamed(id: &str, access: Access) -> Self {
        Self { name: id.into(), access }
    }

    pub fn audience(&self, id: &str) -> Audience {
        match self.access {
            Access::Open => Audience::Team,
            Access::Closed | Access::Direct => Audience::Private(id.into()),
            Access::Shared => Audience::Public,
        }
    }
}

/// By id, each with the time when it was learnt.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Rooms(pub BTreeMap<String, (Room, u64)>);

impl Rooms {
    /// What is stale serves while the service cannot be asked.
    pub fn get(
        &mut self,
        id: &str,
        now: u64,
        ask: impl FnOnce() -> Result<Room, Failure>,
    ) -> Result<Room, Failure> {
        let known = self.0.get(id);
        if let Some((room, _)) = known.filter(|(_, at)| now < at + FRESH_FOR_MS) {
            return Ok(room.clone());
        }
        let room = match ask() {
            Ok(room) => room,
            Err(failure) => return known.map(|(room, _)| room.clone()).ok_or(failure),
        };
        self.0.insert(id.into(), (room.clone(), now));
        if self.0.len() > MOST_ROOMS
            && let Some(oldest) = self.0.iter().min_by_key(|(_, (_, at))| at).map(|(id, _)| id.clone())
        {
            self.0.remove(&oldest);
        }
        Ok(room)
    }
}
