//! Which chain a mail belongs to. Nothing is stored: a chain goes by the id of its first mail.

use crate::{digest, headers};
use data_encoding::BASE64URL_NOPAD;
use mail_parser::{HeaderValue, Message};

/// With its header's name, an id of this length fits the 998 bytes of a line.
const LONGEST_ID: usize = 900;
/// A root is part of each id that Reeve makes.
const LONGEST_ROOT: usize = 150;
/// The first, and the latest of the rest.
const MOST_REFERENCES: usize = 20;
const OWN_PREFIX: &str = "reeve.out_";

pub struct Chain {
    pub id: Option<String>,
    pub references: Vec<String>,
}

impl Chain {
    pub fn of(message: &Message<'_>) -> Self {
        let mut references = ids(message.references());
        let parent = ids(message.in_reply_to()).into_iter().next();
        references.extend(parent.filter(|parent| !references.contains(parent)));
        if references.len() > MOST_REFERENCES {
            references.drain(1..=references.len() - MOST_REFERENCES);
        }
        Self { id: message.message_id().filter(|id| is_id(id)).map(Into::into), references }
    }

    /// Some programs name only the mail that they answer. If that is Reeve's, its id holds the root.
    pub fn root(&self) -> Option<String> {
        let carried = self.references.iter().rev().find_map(|id| root_within(id));
        let root = carried.or_else(|| self.references.first().or(self.id.as_ref()).cloned())?;
        Some(if root.len() > LONGEST_ROOT { digest(&[root.as_bytes()]) } else { root })
    }
}

/// The same on every attempt to send that message. A mail that opens a chain has no root but itself.
pub fn own_id(own: &str, message: &str, root: Option<&str>) -> String {
    let root = root.map(|root| format!(".{}", BASE64URL_NOPAD.encode(root.as_bytes()))).unwrap_or_default();
    format!("{OWN_PREFIX}{}{root}@{}", message.trim_start_matches("out_"), headers::domain(own))
}

pub fn is_own_id(own: &str, id: &str) -> bool {
    id.starts_with(OWN_PREFIX) && headers::domain(id) == headers::domain(own)
}

pub fn is_id(text: &str) -> bool {
    (1..=LONGEST_ID).contains(&text.len())
        && text.bytes().all(|byte| byte.is_ascii_graphic() && !b"<>".contains(&byte))
}

fn root_within(id: &str) -> Option<String> {
    let (_, encoded) = id.strip_prefix(OWN_PREFIX)?.split_once('@')?.0.split_once('.')?;
    String::from_utf8(BASE64URL_NOPAD.decode(encoded.as_bytes()).ok()?).ok().filter(|root| is_id(root))
}

fn ids(value: &HeaderValue<'_>) -> Vec<String> {
    value.as_text_list().unwrap_or_default().iter().filter(|id| is_id(id)).map(|id| id.to_string()).collect()
}
