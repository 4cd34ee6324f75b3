//! `[memory]`: how long each tier keeps its records.

use anyhow::{Result, bail};
use reeve_daemon::toml_file::TomlFile;
use serde::{Deserialize, Serialize};

#[derive(Clone, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Retention {
    pub recent_days: u32,
}

impl Default for Retention {
    fn default() -> Self {
        Self { recent_days: 30 }
    }
}

impl Retention {
    pub fn check(self, file: &TomlFile) -> Result<Self> {
        if self.recent_days == 0 {
            bail!(file.error_at(&["memory", "recent_days"], "expected at least 1"));
        }
        Ok(self)
    }
}
