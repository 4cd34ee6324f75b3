//! What the host stores for the channel. A field may be added only with a default.

use crate::{polling::Progress, versioned};
use reeve_sdk::channel::Failure;
use serde::{Deserialize, Serialize};

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
pub struct State {
    version: u32,
    pub account: Option<Account>,
    #[serde(default)]
    pub polling: Progress,
}

/// Whom Reeve writes as.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Account {
    pub id: i64,
    pub login: String,
    /// Or on Forgejo, which keeps Gitea's API.
    #[serde(default)]
    pub is_on_gitea: bool,
}

impl State {
    pub fn read(json: &str) -> Result<Self, Failure> {
        let first = || Self { version: VERSION, account: None, polling: Progress::default() };
        Ok(versioned::read(json, VERSION)?.unwrap_or_else(first))
    }

    pub fn write(&self) -> String {
        serde_json::to_string(self).expect("its maps have plain keys")
    }
}
