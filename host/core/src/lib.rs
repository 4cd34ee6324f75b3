//! The domain and its decisions, with no I/O and no clock: callers bring the records and the time.

pub mod admission;
pub mod budget;
pub mod compaction;
pub mod control;
pub mod etiquette;
pub mod event;
pub mod lane;
pub mod memory;
pub mod outgoing;
pub mod quoting;
pub mod router;
pub mod slots;
pub mod story;
pub mod task;
pub mod text;
pub mod thread;
pub mod transcript;
pub mod watchdog;
pub mod worker;

use reeve_protocol::Digest;

/// The same parts always give the same id, so making a record twice makes it once.
pub fn derive_id(prefix: &str, parts: &[&str]) -> String {
    let framed: String = parts.iter().map(|part| format!("{}:{part}", part.len())).collect();
    Digest::of(framed).id(prefix)
}
