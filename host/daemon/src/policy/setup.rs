//! A workspace's set-up in a policy. See `docs/environments.md`.

use super::OriginPattern;
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Setup {
    pub run: String,
    #[serde(default)]
    pub inputs: Vec<String>,
    #[serde(default)]
    pub origins: Vec<OriginPattern>,
}
