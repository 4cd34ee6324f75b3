//! How many mails are taken up in a day. It ends a loop with a responder that bears no mark, and keeps
//! Reeve from being used to flood the owner of a forged address.

use crate::{digest, head, translate::Mail, versioned};
use reeve_sdk::channel::Failure;
use serde::{Deserialize, Serialize};

const VERSION: u32 = 1;
const DAY: i64 = 24 * 60 * 60;
const FROM_A_PERSON: usize = 200;
const FROM_AN_OUTSIDER: usize = 20;
/// This also bounds the state.
const FROM_ALL_OUTSIDERS: usize = 500;

#[derive(Serialize, Deserialize)]
pub struct Allowance {
    version: u32,
    #[serde(default)]
    taken: Vec<Taken>,
}

/// Digests only, so that the state keeps nobody's address.
#[derive(Serialize, Deserialize)]
struct Taken {
    at: i64,
    key: String,
    sender: String,
    outsider: bool,
}

impl Allowance {
    pub fn read(state: &str) -> Result<Self, Failure> {
        Ok(versioned::read(state, VERSION)?.unwrap_or(Self { version: VERSION, taken: Vec::new() }))
    }

    pub fn write(&self) -> String {
        serde_json::json!(self).to_string()
    }

    /// Counts a mail, once however often it is read within the day, or says why it is one too many.
    pub fn spend(&mut self, mail: &Mail, now: i64) -> Result<(), String> {
        self.taken.retain(|taken| taken.at > now - DAY);
        let key = head(&mail.key, 12).to_owned();
        if self.taken.iter().any(|taken| taken.key == key) {
            return Ok(());
        }
        // Forged mail must not use up what the address's owner may send.
        let sender = digest(&[mail.author.id.as_bytes(), &[mail.doubt.is_some().into()]]);
        let (sender, outsider) = (head(&sender, 12).to_owned(), !mail.is_private);
        let most = if outsider { FROM_AN_OUTSIDER } else { FROM_A_PERSON };
        if self.taken.iter().filter(|taken| taken.sender == sender).count() >= most {
            return Err(format!("its sender has written {most} mails within a day"));
        }
        if outsider && self.taken.iter().filter(|taken| taken.outsider).count() >= FROM_ALL_OUTSIDERS {
            return Err(format!("outsiders have written {FROM_ALL_OUTSIDERS} mails within a day"));
        }
        self.taken.push(Taken { at: now, key, sender, outsider });
        Ok(())
    }
}
