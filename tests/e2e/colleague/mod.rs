//! One agent with many tasks: initiative, threads, controls, context, etiquette and schedules.

mod context;
mod controls;
mod duplex;
mod etiquette;
mod guides;
mod initiative;
mod instructions;
mod pull_requests;
mod router;
mod schedules;
pub mod stage;
mod threads;
