//! The audit log: writing it, reading it and verifying it.

mod log;
mod reader;
mod search;
mod verify;

pub(crate) use log::{Log, Syncer};
pub use reader::{Head, Line, Reader};
pub(crate) use search::search;
pub use verify::{Verified, verify};
