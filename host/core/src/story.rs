//! What became of a trigger, and why.

use crate::task::Brief;
use reeve_protocol::Millis;
use serde::{Deserialize, Serialize};
use std::fmt;

/// How an outcome that names a note begins. Stored stories are read by these words.
pub const KEPT: &str = "Kept as ";
pub const FORGOT: &str = "Forgot ";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Story {
    pub steps: Vec<Step>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Step {
    pub at: Millis,
    #[serde(flatten)]
    pub fate: Fate,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "fate", rename_all = "snake_case")]
pub enum Fate {
    Dropped {
        by: String,
        reason: String,
    },
    Accepted {
        by: String,
        reason: String,
    },
    Unaddressed {
        reason: String,
    },
    /// It was over a quota, and waits to be admitted.
    Deferred {
        reason: String,
    },
    /// Its author waits for an owner's review of a restored backup.
    Held,
    Routed,
    Forwarded {
        task: String,
    },
    /// `reason` is none when the task ended without reading it.
    Returned {
        task: String,
        reason: Option<String>,
    },
    Obeyed {
        outcome: String,
    },
    Delegated {
        task: String,
    },
    /// What the Router would have taken on, had its source been in `auto` mode.
    Observed {
        brief: Box<Brief>,
    },
    Scheduled {
        schedule: String,
    },
    /// Its task kept a note.
    Noted {
        note: String,
    },
    Replied {
        message: String,
    },
    Ignored {
        reason: String,
    },
    Undecided {
        reason: String,
    },
}

impl Story {
    /// Whether some task was given the trigger, and has not given it back.
    pub fn is_with_a_task(&self) -> bool {
        let count = |wanted: fn(&Fate) -> bool| self.steps.iter().filter(|step| wanted(&step.fate)).count();
        count(|fate| matches!(fate, Fate::Forwarded { .. }))
            > count(|fate| matches!(fate, Fate::Returned { .. }))
    }

    /// The notes that were kept or forgotten because of the trigger.
    pub fn notes(&self) -> impl Iterator<Item = &str> {
        self.steps.iter().filter_map(|step| match &step.fate {
            Fate::Noted { note } => Some(note.as_str()),
            Fate::Obeyed { outcome } => {
                outcome.strip_prefix(KEPT).or(outcome.strip_prefix(FORGOT))?.strip_suffix('.')
            }
            _ => None,
        })
    }

    pub fn tasks(&self) -> impl Iterator<Item = &str> {
        self.steps.iter().filter_map(|step| match &step.fate {
            Fate::Delegated { task } | Fate::Forwarded { task } => Some(task.as_str()),
            _ => None,
        })
    }
}

impl fmt::Display for Fate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Dropped { by, reason } => write!(f, "dropped by {by}: {reason}"),
            Self::Accepted { by, reason } => write!(f, "accepted by {by}: {reason}"),
            Self::Unaddressed { reason } => write!(f, "left alone: {reason}"),
            Self::Deferred { reason } => write!(f, "put off until there is room: {reason}"),
            Self::Held => write!(f, "held until an owner has reviewed the restored backup"),
            Self::Routed => write!(f, "queued for the Router"),
            Self::Forwarded { task } => write!(f, "passed to {task}"),
            Self::Returned { task, reason: Some(reason) } => write!(f, "handed back by {task}: {reason}"),
            Self::Returned { task, reason: None } => write!(f, "returned unread by {task}"),
            Self::Obeyed { outcome } => write!(f, "taken as a command: {outcome}"),
            Self::Delegated { task } => write!(f, "became {task}"),
            Self::Observed { brief } => {
                write!(f, "would have been taken on as \"{}\"; `promote` starts it", brief.title)
            }
            Self::Scheduled { schedule } => write!(f, "became {schedule}"),
            Self::Noted { note } => write!(f, "its task kept {note}"),
            Self::Replied { message } => write!(f, "answered with {message}"),
            Self::Ignored { reason } => write!(f, "ignored by the Router: {reason}"),
            Self::Undecided { reason } => write!(f, "undecided: {reason}"),
        }
    }
}
