use super::{Defaults, Dir, say};
use crate::device::{Memory, Order, give_order};
use anyhow::Result;
use reeve_protocol::{GrantStatus, Limits, visible};

#[derive(clap::Args)]
pub struct GrantsArgs {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    dir: Dir,
    /// Print a JSON object a line
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List the grants of open tasks
    List,
    /// Show a grant, with the links that narrow it
    Show {
        /// A task, a grant or a link
        id: String,
    },
    /// End a grant, all that was narrowed from it, and their processes
    Revoke {
        /// A task, a grant or a link
        id: String,
    },
}

impl GrantsArgs {
    pub async fn run(self, defaults: &dyn Defaults) -> Result<()> {
        let folder = self.dir.existing(defaults)?;
        let mut memory = Memory::read(&folder)?;
        match self.command {
            Command::List => print_grants(&memory.grants(None)?, self.json, false),
            Command::Show { id } => print_grants(&memory.grants(Some(&id))?, self.json, true),
            Command::Revoke { id } => {
                memory.grants(Some(&id))?;
                match give_order(&folder, &Order::Revoke(id.clone())).await? {
                    true => say(format!("Revoked {id}. Its processes have ended.")),
                    false => say(format!(
                        "No daemon is running. The next one revokes {id} before it does anything else."
                    )),
                }
            }
        }
    }
}

pub fn print_grants(grants: &[GrantStatus], json: bool, in_detail: bool) -> Result<()> {
    if grants.is_empty() && !json {
        return say("No task holds a grant.");
    }
    for grant in grants {
        if json {
            say(serde_json::to_string(grant)?)?;
            continue;
        }
        let GrantStatus { id, task, mandate, taint, .. } = grant;
        let state = format!("{:?}", grant.state).to_lowercase();
        let (workspace, limits) =
            (grant.workspace.as_deref().unwrap_or("-"), limits(&grant.limits, grant.spent));
        say(visible(&format!(
            "{id}  {task}  {state}  {workspace}  {} ({})  {limits}",
            mandate.requester, mandate.role
        )))?;
        if in_detail {
            let sources: String = taint.sources.iter().map(|source| format!(", {source} data")).collect();
            say(visible(&format!("  trigger {}, for the audience {}", mandate.trigger, mandate.audience)))?;
            say(visible(&format!("  has read: text by any {} or above{sources}", taint.least_trusted)))?;
            for link in &grant.links {
                let (tool, state) = (&link.component, if link.revoked { "  revoked" } else { "" });
                let limits = self::limits(&link.limits, link.spent);
                say(visible(&format!("  {}  {} {}  {limits}{state}", link.id, tool.name, tool.digest)))?;
            }
        }
    }
    Ok(())
}

fn limits(limits: &Limits, spent: u64) -> String {
    let rights: Vec<_> = limits.rights.iter().map(ToString::to_string).collect();
    let expires =
        i64::try_from(limits.expires).ok().and_then(|time| jiff::Timestamp::from_millisecond(time).ok());
    format!(
        "{}  {spent}/{} requests  until {:.0}",
        rights.join(","),
        limits.budget,
        expires.unwrap_or(jiff::Timestamp::MAX)
    )
}
