//! For the tests of swapping: a worker whose state has a format of its own, and which misbehaves on request.

use reeve_sdk::worker::{Command, Event, Worker};
use serde::Deserialize;
use std::hint::black_box;

/// Its state is this, the version that it took the task from, a line break, and the standard state.
const HEADER: &str = "from ";

#[derive(Deserialize)]
struct Upgrade {
    misdeed: Option<Misdeed>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Misdeed {
    Loop,
    Recurse,
    Hoard,
    Flood,
}

#[derive(Deserialize)]
struct Standard(String);

impl Worker for Standard {
    fn instructions(&self) -> String {
        format!("Upgraded from {}.", self.0)
    }
}

impl Worker for Upgrade {
    fn instructions(&self) -> String {
        String::new()
    }

    fn step(&self, state: &[u8], events: Vec<Event>) -> Result<(Vec<u8>, Vec<Command>), String> {
        match self.misdeed {
            Some(Misdeed::Loop) => while black_box(true) {},
            Some(Misdeed::Recurse) => recurse(),
            Some(Misdeed::Hoard) => drop(black_box(vec![0_u8; 1 << 30])),
            Some(Misdeed::Flood) => return Ok((vec![0; 200 << 20], Vec::new())),
            None => {}
        }
        let (from, standard) = match str::from_utf8(state).unwrap_or_default() {
            "" => ("nothing", ""),
            state => {
                state.strip_prefix(HEADER).and_then(|rest| rest.split_once('\n')).ok_or("not migrated")?
            }
        };
        let (standard, commands) = Standard(from.into()).step(standard.as_bytes(), events)?;
        Ok((self.migrate(from, &standard)?, commands))
    }

    fn migrate(&self, from_version: &str, state: &[u8]) -> Result<Vec<u8>, String> {
        if from_version.ends_with("-ancient") {
            return Err(format!("{from_version} is too old"));
        }
        Ok([format!("{HEADER}{from_version}\n").as_bytes(), state].concat())
    }
}

fn recurse() {
    if black_box(true) {
        recurse();
        black_box(());
    }
}

reeve_sdk::export_worker!(Upgrade);
