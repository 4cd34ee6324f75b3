//! `reeve watchdog` and `reeve budget`.

use super::{
    chat,
    client::Client,
    reports::{Format, Listing},
    say,
};
use crate::api::{
    supervision::{BudgetView, ChangeView, IncidentView},
    views::{Outcome, Page},
};
use anyhow::Result;
use serde_json::{Value, json};

#[derive(clap::Subcommand)]
pub enum WatchdogCommand {
    /// Ask why something failed, or for other filter rules, in plain language
    Ask {
        #[arg(required = true)]
        question: Vec<String>,
    },
    /// List what the Watchdog saw and did
    Incidents(Listing),
    /// List the versions of the filters' settings
    Changes(Listing),
    /// Put a proposed change in force
    Apply { change: String },
    /// Go back to the settings from before a change
    Rollback { change: String },
    /// Show the last seven days: outcomes, waiting and spend
    Digest,
}

impl WatchdogCommand {
    pub async fn run(self, host: Client) -> Result<()> {
        match self {
            Self::Ask { question } => {
                chat::Args::one_line(format!("watchdog: {}", question.join(" "))).run(host).await
            }
            Self::Incidents(listing) => {
                listing.format.print(&listing.fetch(&host, "incidents").await?, "No incidents.", |incident| {
                    let IncidentView { id, at, subject, symptom, evidence, remedy } = incident;
                    format!("{id}  {at:.0}  {subject}: {symptom}; {remedy}\n    {evidence}")
                })
            }
            Self::Changes(listing) => {
                listing.format.print(&listing.fetch(&host, "changes").await?, "No changes.", |change| {
                    let ChangeView { id, at, filter, to, preview, applied_by, .. } = change;
                    let state = applied_by
                        .as_ref()
                        .map_or("proposed".into(), |person| format!("applied by {person}"));
                    format!("{id}  {at:.0}  {filter}  {state}\n    {to}\n    {preview}")
                })
            }
            Self::Apply { change } => host.order(&["changes", &change, "apply"]).await,
            Self::Rollback { change } => host.order(&["changes", &change, "rollback"]).await,
            Self::Digest => host
                .get(&["digest"], &[])
                .await
                .map(|digest: Value| say(digest["text"].as_str().unwrap_or_default())),
        }
    }
}

#[derive(clap::Subcommand)]
pub enum BudgetCommand {
    /// Show what today and the open tasks have spent
    List(Format),
    /// Add to one budget [default: as much again as is configured]
    Raise {
        id: String,
        #[arg(long)]
        tokens: Option<u64>,
        #[arg(long)]
        money: Option<f64>,
    },
}

impl BudgetCommand {
    pub async fn run(self, host: &Client) -> Result<()> {
        match self {
            Self::List(format) => {
                let page: Page<BudgetView> = host.get(&["budgets"], &[]).await?;
                format.print(
                    &page.items,
                    "Nothing has been spent today.",
                    |BudgetView { id, scope, spent, limit, .. }| {
                        let (tokens, money) = ((spent.tokens, limit.tokens), (spent.money, limit.money));
                        format!(
                            "{id}  {} of {} tokens  {:.2} of {:.2} in money  {scope}",
                            tokens.0, tokens.1, money.0, money.1
                        )
                    },
                )
            }
            Self::Raise { id, tokens, money } => {
                let by = match (tokens, money) {
                    (None, None) => json!({}),
                    _ => json!({ "tokens": tokens.unwrap_or(0), "money": money.unwrap_or(0.0) }),
                };
                host.post(&["budgets", &id, "raise"], &by).await.map(|Outcome { outcome }| say(outcome))
            }
        }
    }
}
