//! The domain and its decisions, with no I/O and no clock.

pub mod event;
pub mod transcript;
pub mod worker;
