//! What the host stores for the channel. A field may be added only with a default.

use crate::polling::Progress;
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
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let unreadable = |error| Failure::Refused(format!("the channel's state cannot be read: {error}"));
        match serde_json::from_str(json).map_err(unreadable)? {
            None => Ok(Self { version: VERSION, account: None, polling: Progress::default() }),
            Some(Versioned { version: VERSION }) => serde_json::from_str(json).map_err(unreadable),
            Some(Versioned { version }) => Err(Failure::Refused(format!(
                "the channel's state has version {version}, and this plugin reads {VERSION}"
            ))),
        }
    }

    pub fn write(&self) -> String {
        serde_json::to_string(self).expect("its maps have plain keys")
    }
}
