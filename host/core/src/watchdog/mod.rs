//! The Watchdog's checks and decisions. They cost no model call: a model sees only what they single out.

mod circuit;
mod ladder;
mod narrowing;
mod symptoms;

pub use circuit::Circuit;
pub use ladder::{Ladder, Remedy};
pub use narrowing::is_narrowing;
pub use symptoms::{Suspicion, Symptom, look_for_loops};
