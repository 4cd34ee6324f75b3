//! The device's side: policy, grants, files, commands, credentials and audit.

pub mod audit;
pub mod broker;
pub mod cli;
pub mod device;
pub mod folder;
pub mod link;
pub mod logging;
mod mcp;
pub mod policy;
pub mod private_file;
pub mod secret;
pub mod toml_file;
pub mod workspace;
