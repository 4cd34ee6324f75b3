//! `plugin.toml`: what the host must know of a plugin without running it.

use crate::ChannelManifest;
use serde::Deserialize;
use std::fmt;

const FORMAT: u32 = 1;

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Manifest {
    format: u32,
    pub name: String,
    pub version: String,
    pub world: World,
    pub description: String,
    /// Empty in other worlds.
    #[serde(default)]
    pub channel: ChannelManifest,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum World {
    Filter,
    Channel,
    Worker,
    Tool,
}

impl Manifest {
    pub fn parse(text: &str) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Versioned {
            format: u32,
        }
        // First alone, so that a newer format is not reported as an unknown key.
        let Versioned { format } = toml::from_str(text).map_err(|error| error.to_string())?;
        if format != FORMAT {
            return Err(format!(
                "the manifest has format {format}, and this version of Reeve reads {FORMAT}"
            ));
        }
        let manifest: Self = toml::from_str(text).map_err(|error| error.to_string())?;
        if manifest.world != World::Channel && manifest.channel != ChannelManifest::default() {
            return Err(format!("a {} has no `[channel]` table", manifest.world));
        }
        Ok(manifest)
    }
}

impl fmt::Display for World {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Filter => "filter",
            Self::Channel => "channel",
            Self::Worker => "worker",
            Self::Tool => "tool",
        })
    }
}
