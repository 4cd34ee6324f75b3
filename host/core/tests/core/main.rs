//! The decisions that need no process, store or model.

mod admission;
mod compaction;
mod crowds;
mod evidence;
mod repositories;
mod slots;
mod text;
mod watchdog;
