//! The SDK's standard loop, with a prompt for work in a repository.

use reeve_sdk::{Problem, worker::Worker};
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Standard {
    instructions: Option<String>,
}

impl Worker for Standard {
    fn configure(&mut self) -> Result<(), Problem> {
        match &self.instructions {
            Some(text) if text.trim().is_empty() => {
                Err(Problem::at(&["instructions"], "it is empty: leave it out to get the standard prompt"))
            }
            _ => Ok(()),
        }
    }

    fn instructions(&self) -> String {
        self.instructions.clone().unwrap_or_else(|| include_str!("../prompt.md").into())
    }
}

reeve_sdk::export_worker!(Standard);
