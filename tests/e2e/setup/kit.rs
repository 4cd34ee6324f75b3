//! A host that has yet to start, and the doctor's report on it.

use crate::rig::*;
use reeve_standins::model::{Reply, Request};
use serde_json::{Value, json};
use std::path::{Path, PathBuf};
use tokio::process::Command;

/// Where `reeve init` writes, in a world.
pub const WRITTEN: &str = "home/.config/reeve/reeve.toml";

pub fn checkout() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

pub fn confirm(_: Request) -> Reply {
    Reply::call("confirm", json!({ "word": "ready" }))
}

pub async fn unstarted(setup: Setup) -> World {
    warm_cache().await;
    World::prepare(setup, async |request| confirm(request)).await
}

pub fn edit(world: &World, file: &str, old: &str, new: &str) {
    let text = world.read(file);
    assert!(text.contains(old), "{old} is not in {text}");
    world.write(file, &text.replacen(old, new, 1));
}

pub struct Report {
    findings: Vec<Value>,
    /// Standard output and error.
    pub printed: String,
}

pub async fn doctor(world: &World) -> Report {
    Report::of(world.command().args(["doctor", "--json"])).await
}

impl Report {
    /// Holds every report to its form: a fix for all that is wrong, and an exit status to match.
    pub async fn of(command: &mut Command) -> Self {
        let output = command.output().await.unwrap();
        let (out, error) =
            (String::from_utf8(output.stdout).unwrap(), String::from_utf8(output.stderr).unwrap());
        let findings = out.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        let report = Self { findings, printed: out + &error };
        for finding in &report.findings {
            let is_wrong = finding["status"] == "failed" || finding["status"] == "warning";
            assert_eq!(finding["fix"].as_str().is_some_and(|fix| fix.len() > 10), is_wrong, "{finding}");
        }
        assert_eq!(output.status.success(), report.failures().is_empty(), "{}", report.printed);
        report
    }

    pub fn failures(&self) -> Vec<&str> {
        let failed = self.findings.iter().filter(|finding| finding["status"] == "failed");
        failed.map(|finding| finding["check"].as_str().unwrap()).collect()
    }

    #[track_caller]
    pub fn fails_only(&self, checks: &[&str]) -> &Self {
        assert_eq!(self.failures(), checks, "{}", self.printed);
        self
    }

    /// `words` are in the finding's detail or its fix.
    #[track_caller]
    pub fn has(&self, check: &str, status: &str, words: &str) -> &Self {
        let is_it =
            |it: &Value| it["check"] == check && it["status"] == status && it.to_string().contains(words);
        assert!(self.findings.iter().any(is_it), "no {check}, {status}, {words} in:\n{}", self.printed);
        self
    }
}
