//! A remembered record as the API shows it. This shape is public, and the stored ones are not.

use crate::timing::{Moment, timestamp};
use jiff::Timestamp;
use reeve_core::memory::{Document, Kind, note::Note};
use reeve_protocol::Role;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct RecordView {
    pub id: String,
    pub kind: Kind,
    #[schemars(with = "Moment")]
    pub at: Timestamp,
    pub author: String,
    pub audience: String,
    /// Nothing but members' words went into it.
    pub trusted: bool,
    pub text: String,
    /// These are for notes, and a search leaves them out.
    pub source: Option<String>,
    pub replaces: Option<String>,
    pub replaced_by: Option<String>,
}

impl From<Document> for RecordView {
    fn from(Document { id, kind, at, author, audience, taint, text, .. }: Document) -> Self {
        let (at, audience, trusted) =
            (timestamp(at), audience.to_string(), taint.least_trusted >= Role::Member);
        Self {
            id,
            kind,
            at,
            author,
            audience,
            trusted,
            text,
            source: None,
            replaces: None,
            replaced_by: None,
        }
    }
}

impl From<Note> for RecordView {
    fn from(note: Note) -> Self {
        let Note { source, replaces, replaced_by, .. } = note.clone();
        Self { source, replaces, replaced_by, ..Document::from(note).into() }
    }
}
