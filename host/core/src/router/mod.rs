//! The Router talks and delegates. A [`Command`] is all that its model can say, and none executes anything.

mod batch;
mod cards;
mod command;
mod placement;

pub use batch::{Batch, Decision, Item, Leftover, Rule};
pub use cards::{Board, show_card, task_line};
pub use command::{Command, When};
pub use placement::{Bar, Offer, WorkerOffer, choose_device, choose_workspace, why_no_device};

use crate::{thread::Received, worker::Reported};
use reeve_protocol::{Millis, Taint};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// An entry in a lane's inbox.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Card {
    pub trigger: String,
    /// The trigger's channel.
    pub source: String,
    /// Whoever wrote the trigger.
    #[serde(default)]
    pub author: String,
    pub ask: Ask,
    /// Model calls that have left it unsettled.
    pub tries: u32,
    /// Model calls that looked something up first.
    pub lookups: u32,
    /// A reply in another script has been sent back once. A second one is taken to be meant.
    pub script_queried: bool,
    /// The one acknowledgement has been posted.
    pub replied: bool,
    /// It has been dealt with, and stays only because its reply was held back.
    #[serde(default)]
    pub decided: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "ask", rename_all = "snake_case")]
pub enum Ask {
    Request,
    /// Nobody addressed it to Reeve. The team's rules decide.
    Overheard {
        observe: bool,
    },
    Report {
        task: String,
        state: Reported,
        summary: String,
        taint: Taint,
        /// The host posts this with the answer, however the Router words that.
        #[serde(default)]
        caveat: Option<String>,
    },
}

impl Card {
    pub fn new(received: &Received, ask: Ask) -> Self {
        let (trigger, source) = (received.id().into(), received.trigger.source.clone());
        Self {
            trigger,
            source,
            author: received.requester(),
            ask,
            tries: 0,
            lookups: 0,
            script_queried: false,
            replied: false,
            decided: false,
        }
    }
}

/// So many of one author's cards keep their order among other people's, as a conversation needs.
const AUTHORS_TURN: usize = 8;

/// Has the channels take turns, and reports with them, and the authors within each. So a flood from one
/// holds up no other.
pub fn take_turns<T>(waiting: Vec<T>, card: impl Fn(&T) -> &Card) -> Vec<T> {
    let source = |entry: &T| {
        let Card { source, ask, .. } = card(entry);
        (!matches!(ask, Ask::Report { .. })).then(|| source.clone())
    };
    let by_author = interleave(waiting, AUTHORS_TURN, |entry| (source(entry), card(entry).author.clone()));
    interleave(by_author, 1, source)
}

fn interleave<T, K: Ord>(entries: Vec<T>, per_turn: usize, key: impl Fn(&T) -> K) -> Vec<T> {
    let mut counts = BTreeMap::<K, usize>::new();
    let mut turns = Vec::from_iter(entries.into_iter().map(|entry| {
        let count = counts.entry(key(&entry)).or_default();
        *count += 1;
        ((*count - 1) / per_turn, entry)
    }));
    turns.sort_by_key(|(turn, _)| *turn);
    turns.into_iter().map(|(_, entry)| entry).collect()
}

/// A lane's stored context, beside its transcript. It is a cache: when it grows too long it is dropped
/// whole, and its taint with it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Context {
    pub messages: u64,
    pub bytes: usize,
    /// When its first message was written.
    pub since: Millis,
    pub taint: Taint,
    pub board: Board,
    /// Triggers whose cards were last shown just before a lookup, and need no repeating.
    pub in_view: Vec<String>,
    /// The latest triggers, with which the next context starts.
    pub recent: Vec<String>,
    /// How many of its latest turns held only overheard messages.
    #[serde(default)]
    pub lull: u32,
}

impl Context {
    const LULL_TURNS: u32 = 6;

    /// Each call reads all of it, which is worth less for chatter than in a conversation. So a lull ends it
    /// at a quarter of `most_bytes`, unless `batch` ends the lull.
    pub fn is_spent(&self, most_bytes: usize, batch: &[Item]) -> bool {
        let is_lull = self.lull >= Self::LULL_TURNS && batch.iter().all(Item::is_overheard);
        self.in_view.is_empty() && self.bytes > if is_lull { most_bytes / 4 } else { most_bytes }
    }
}
