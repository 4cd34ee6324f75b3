//! `reeve memory`.

use super::{client::Client, say};
use anyhow::Result;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show how long records are kept
    Retention,
}

impl Command {
    pub async fn run(self, host: &Client) -> Result<()> {
        say(host.get::<serde_json::Value>(&["memory", "retention"], &[]).await?.to_string());
        Ok(())
    }
}
