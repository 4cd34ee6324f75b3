//! What a repository tells those who work in it: `AGENTS.md` in full, and of each skill only what it is for.

use super::{Running, acting::Acting};
use anyhow::Result;
use reeve_core::text::gist;
use reeve_protocol::{Action, Component, Hit, Output, Right, Taint, visible};
use std::collections::BTreeMap;

const LONGEST_GUIDE: u64 = 32 << 10;
const MOST_SKILLS: usize = 60;
const SKILL_FOLDERS: [&str; 3] = [".agents", ".claude", "skills"];

impl Running {
    /// Leaves out whatever the policy does not let the task read.
    pub(super) async fn read_repository(&self, taint: &mut Taint) -> Result<Vec<String>> {
        let host = Component { name: "host".into(), digest: env!("CARGO_PKG_VERSION").into() };
        let device = Acting::new(self, host, vec![Right::Read], false);
        let Ok(Output::List { entries, .. }) =
            device.perform(Action::List { path: ".".into(), depth: 1 }).await?
        else {
            return Ok(Vec::new());
        };
        let has = |name: &str| entries.iter().any(|entry| entry.path == name);

        let mut parts = Vec::new();
        if has("AGENTS.md")
            && let Some((text, size)) = read(&device, "AGENTS.md", LONGEST_GUIDE).await?
        {
            let rest = if size > LONGEST_GUIDE { "\n[Cut short: read the rest yourself.]" } else { "" };
            parts.push(format!("# The repository's AGENTS.md\n\n{}{rest}", text.trim()));
        }
        let mut skills = BTreeMap::new();
        for folder in SKILL_FOLDERS.into_iter().filter(|folder| has(folder)) {
            let search = Action::Search { pattern: "^description:".into(), path: folder.into() };
            let Ok(Output::Search { hits, .. }) = device.perform(search).await? else { continue };
            for Hit { path, .. } in hits.into_iter().filter(|hit| hit.path.ends_with("/SKILL.md")) {
                if skills.len() < MOST_SKILLS && !skills.contains_key(&path) {
                    let start = read(&device, &path, 4096).await?.unwrap_or_default().0;
                    skills.extend(description(&start).map(|about| (path, about)));
                }
            }
        }
        if !skills.is_empty() {
            let lines: String =
                skills.iter().map(|(path, about)| visible(&format!("- {path}: {about}")) + "\n").collect();
            parts
                .push(format!("# Skills\n\nRead the file of one that fits your task.\n{}", lines.trim_end()));
        }
        taint.absorb(&device.take_learnt().taint);
        Ok(parts)
    }
}

async fn read(device: &Acting, path: &str, limit: u64) -> Result<Option<(String, u64)>> {
    Ok(match device.perform(Action::Read { path: path.into(), offset: 0, limit }).await? {
        Ok(Output::Read { bytes, size }) => {
            Some((String::from_utf8_lossy(&bytes.0).trim_start_matches('\u{feff}').into(), size))
        }
        _ => None,
    })
}

/// From the front matter, where it may go on over indented lines.
fn description(skill: &str) -> Option<String> {
    let front =
        skill.trim_start().strip_prefix("---")?.lines().skip(1).take_while(|line| line.trim_end() != "---");
    let mut lines = front.skip_while(|line| !line.starts_with("description:"));
    let first =
        lines.next()?.trim_start_matches("description:").trim().trim_start_matches(['>', '|', '-', '+']);
    let all: Vec<&str> =
        [first].into_iter().chain(lines.take_while(|line| line.starts_with([' ', '\t']))).collect();
    Some(gist(all.join(" ").trim().trim_matches(['"', '\'']), 1024))
}
