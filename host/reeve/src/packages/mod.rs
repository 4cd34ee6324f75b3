//! Plugins as they travel: fetched, checked and signed.

mod check;
mod cli;
mod consent;
mod download;
mod package;
mod registry;
mod source;
mod trust;

pub use check::{check, check_settings};
pub use cli::Command;
pub use consent::{is_downgrade, wider};
pub use download::is_loopback;
pub use package::Package;
pub use source::fetch;
pub use trust::Trust;
