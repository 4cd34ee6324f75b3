//! What the host can ask about pull requests: to open one, to describe one, and to review one.

mod details;
mod diff;
mod opening;
mod remarks;
mod reviewing;
mod threads;

pub use details::details;
pub use opening::open;
pub use reviewing::review;
