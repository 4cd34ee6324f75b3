//! The device's side: policy, grants, files, commands, credentials and audit.

pub mod broker;
pub mod link;
pub mod private_file;
pub mod secret;
pub mod toml_file;
pub mod workspace;
