//! The name and address on a task's commits.

use schemars::JsonSchema;
use serde::Deserialize;
use std::fmt;

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub struct Author {
    pub(super) name: String,
    pub(super) address: String,
}

impl Default for Author {
    fn default() -> Self {
        Self { name: "Reeve".into(), address: "reeve@reeve.invalid".into() }
    }
}

impl TryFrom<String> for Author {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let is_plain =
            |part: &str| !part.is_empty() && !part.contains(|c: char| c.is_control() || "<>".contains(c));
        let parts = text.trim().strip_suffix('>').and_then(|text| text.split_once('<'));
        let parts = parts.map(|(name, address)| (name.trim(), address.trim()));
        parts
            .filter(|(name, address)| is_plain(name) && is_plain(address) && address.contains('@'))
            .map(|(name, address)| Self { name: name.into(), address: address.into() })
            .ok_or("write a name and an address, as in \"Reeve <reeve@example.com>\"")
    }
}

impl fmt::Display for Author {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} <{}>", self.name, self.address)
    }
}
