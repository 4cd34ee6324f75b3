//! Grants, audit records and the messages between a host and a daemon.

mod action;
mod terms;

pub use action::*;
pub use terms::*;
