//! A Python script that uses a vendor's SDK against a stand-in.

use std::{path::Path, process::Stdio, time::Duration};
use tokio::io::{AsyncBufReadExt, BufReader, Lines};
use tokio::process::{Child, ChildStdout, Command};

/// Only so that a script that hangs ends.
const PATIENCE: Duration = Duration::from_secs(600);

pub struct Script {
    lines: Lines<BufReader<ChildStdout>>,
    _process: Child,
}

impl Script {
    /// None unless `.ci/peers/NAME` has installed the SDK.
    pub fn start(name: &str, arguments: &[&str]) -> Option<Self> {
        let Some(python) = std::env::var_os("REEVE_PEER_PYTHON") else {
            eprintln!("skipped: .ci/peers/{name} runs this");
            return None;
        };
        let script = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("../../.ci/peers/check_{name}.py"));
        let mut command = Command::new(python);
        command
            .args(["-B", "-u"])
            .arg(script)
            .args(arguments)
            .env_clear()
            .stdout(Stdio::piped())
            .kill_on_drop(true);
        let mut process = command.spawn().unwrap();
        Some(Self { lines: BufReader::new(process.stdout.take().unwrap()).lines(), _process: process })
    }

    /// The next thing that the script has to tell. The SDK's own log is passed over.
    pub async fn told(&mut self) -> String {
        loop {
            let line = tokio::time::timeout(PATIENCE, self.lines.next_line()).await.unwrap().unwrap();
            if let Some(told) = line.expect("the script failed").strip_prefix("> ") {
                return told.into();
            }
        }
    }
}
