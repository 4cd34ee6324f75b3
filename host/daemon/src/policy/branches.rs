//! A rule's `branches`.

use super::pattern::Patterns;
use schemars::JsonSchema;
use serde::Deserialize;
use std::fmt;

/// Patterns as for files. One that starts with `!` takes branches out again.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(try_from = "Vec<String>")]
#[schemars(with = "Vec<String>")]
pub struct Branches {
    pub written: Vec<String>,
    included: Patterns,
    excluded: Patterns,
    /// Those of `included` that match no task's branch, and so can only have been written for people's.
    deliberate: Patterns,
}

impl TryFrom<Vec<String>> for Branches {
    type Error = String;

    fn try_from(written: Vec<String>) -> Result<Self, String> {
        let excluded: Vec<String> =
            written.iter().filter_map(|pattern| pattern.strip_prefix('!')).map(Into::into).collect();
        let included: Vec<_> = written.iter().filter(|pattern| !pattern.starts_with('!')).cloned().collect();
        if included.is_empty() && !excluded.is_empty() {
            return Err("a `!` pattern only takes branches out of the others; put \"**\" beside it".into());
        }
        let mut deliberate = Vec::new();
        for pattern in &included {
            if !Patterns::try_from(vec![pattern.clone()])?.exactly("reeve/tsk_example") {
                deliberate.push(pattern.clone());
            }
        }
        Ok(Self {
            written,
            included: included.try_into()?,
            excluded: excluded.try_into()?,
            deliberate: deliberate.try_into()?,
        })
    }
}

impl Branches {
    /// Before version 2 of the policy, a pattern such as `**` could only mean tasks' own branches.
    pub(super) fn permit(&self, branch: &str, version: u32) -> bool {
        let included = if version >= 2 || crate::workspace::is_tasks(branch) {
            &self.included
        } else {
            &self.deliberate
        };
        included.exactly(branch) && !self.excluded.loosely(branch)
    }

    pub(super) fn restrict(&self, branch: &str) -> bool {
        self.included.loosely(branch) && !self.excluded.exactly(branch)
    }

    /// The patterns that may permit a branch of a person's.
    pub(super) fn of_people(&self, version: u32) -> Vec<&str> {
        let patterns = if version >= 2 { &self.included } else { &self.deliberate };
        patterns.written.iter().map(String::as_str).filter(|pattern| !pattern.starts_with("reeve/")).collect()
    }

    pub(super) fn has_exclusions(&self) -> bool {
        !self.excluded.written.is_empty()
    }
}

impl fmt::Display for Branches {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.included.written[..] {
            [only] if only == "**" => f.write_str("any branch")?,
            patterns => write!(f, "the branches {}", patterns.join(", "))?,
        }
        match self.has_exclusions() {
            true => write!(f, " except {}", self.excluded.written.join(", ")),
            false => Ok(()),
        }
    }
}
