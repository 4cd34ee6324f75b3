//! `reeve device` and `reeve grants`.

use super::{client::Client, reports::Format, say};
use crate::api::views::{DeviceView, GrantView, Page};
use anyhow::Result;
use reeve_daemon::cli::print_grants;
use serde_json::{Value, json};
use url::Url;

#[derive(clap::Subcommand)]
pub enum DeviceCommand {
    /// Print an invitation that admits one machine, once
    Invite {
        /// What to call it [default: its host name]
        #[arg(long)]
        name: Option<String>,
        /// Where that machine reaches this host [default: where this command does]
        #[arg(long)]
        url: Option<Url>,
        /// How long the invitation lasts
        #[arg(long, default_value = "60")]
        minutes: u32,
    },
    /// List the enrolled machines
    List(Format),
    /// End a machine's grants and its link, for good
    Revoke {
        /// Its id or name
        device: String,
    },
}

impl DeviceCommand {
    pub async fn run(self, host: &Client) -> Result<()> {
        match self {
            Self::Invite { name, url, minutes } => {
                let url = url.unwrap_or(host.url.clone());
                let invited: Value = host
                    .post(&["invitations"], &json!({ "name": name, "url": url, "minutes": minutes }))
                    .await?;
                eprintln!(
                    "On the machine, run `reeve-daemon join -` and paste this. It will connect to {url}\n"
                );
                say(invited["invitation"].as_str().unwrap_or_default());
                Ok(())
            }
            Self::List(format) => {
                format.print(&host.get::<Page<_>>(&["devices"], &[]).await?.items, "No devices.", device_line)
            }
            Self::Revoke { device } => host.order(&["devices", &device, "revoke"]).await,
        }
    }
}

pub fn device_line(device: &DeviceView) -> String {
    let DeviceView { name, state, workspaces, problems, .. } = device;
    let (id, local) =
        (device.id.as_deref().unwrap_or("(has yet to run)"), if device.local { " (local)" } else { "" });
    let problems: String = problems.iter().map(|problem| format!("\n    {problem}")).collect();
    format!("{id}  {name}{local}  {state}  {}{problems}", workspaces.join(", "))
}

#[derive(clap::Subcommand)]
pub enum GrantsCommand {
    /// List the grants of open tasks
    List(Format),
    /// Show a grant, with the links that narrow it
    Show {
        /// A task, a grant or a link
        id: String,
        #[command(flatten)]
        format: Format,
    },
    /// End a grant, all that was narrowed from it, and their processes
    Revoke {
        /// A task, a grant or a link
        id: String,
    },
}

impl GrantsCommand {
    pub async fn run(self, host: &Client) -> Result<()> {
        match self {
            Self::List(format) => {
                let page: Page<GrantView> = host.get(&["grants"], &[]).await?;
                print_grants(
                    &page.items.into_iter().map(|held| held.grant).collect::<Vec<_>>(),
                    format.json,
                    false,
                )
            }
            Self::Show { id, format } => {
                print_grants(&[host.get::<GrantView>(&["grants", &id], &[]).await?.grant], format.json, true)
            }
            Self::Revoke { id } => host.order(&["grants", &id, "revoke"]).await,
        }
    }
}
