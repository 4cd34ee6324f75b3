//! The decisions that need no process, store or model.

mod admission;
mod compaction;
mod evidence;
mod slots;
mod text;
mod watchdog;
