use clap::Parser;
use reeve_daemon::cli::{DaemonCommand, Standalone};
use std::{io::IsTerminal, process::ExitCode};
use tracing_subscriber::EnvFilter;

/// Lets a Reeve host work on this machine, as far as this machine's policy allows
#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(subcommand)]
    command: DaemonCommand,
}

#[tokio::main]
async fn main() -> ExitCode {
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| "info".into());
    let colour = std::io::stderr().is_terminal();
    tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(std::io::stderr)
        .with_ansi(colour)
        .with_target(false)
        .init();
    match Cli::parse().command.run(&Standalone).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {}", reeve_protocol::visible(&format!("{error:#}")));
            ExitCode::FAILURE
        }
    }
}
