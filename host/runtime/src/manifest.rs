//! `plugin.toml`: what the host must know of a plugin without running it.

use serde::Deserialize;
use std::{collections::BTreeMap, fmt, num::NonZeroUsize};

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

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ChannelManifest {
    pub style: Style,
    /// The kinds of message that it delivers.
    pub sends: Vec<String>,
    /// The default for the setting `url`.
    pub url: Option<String>,
    /// In characters.
    pub longest_message: Option<NonZeroUsize>,
    /// Without one, the channel takes no webhooks.
    pub signature: Option<Signature>,
    /// By the name of the setting that holds the secret, which is also the name that requests use.
    pub credentials: BTreeMap<String, HeaderTemplate>,
}

impl Default for ChannelManifest {
    fn default() -> Self {
        let (url, longest_message, signature, credentials) = Default::default();
        Self { style: Style::Chat, sends: vec!["reply".into()], url, longest_message, signature, credentials }
    }
}

/// How people write there: short lines, or whole comments and letters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Style {
    Chat,
    Document,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Signature {
    pub scheme: Scheme,
    pub header: String,
    /// What stands before the signature in the header's value.
    #[serde(default)]
    pub prefix: String,
    /// The setting that holds the key.
    pub secret: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub enum Scheme {
    /// HMAC-SHA256 of the body, in hex.
    #[serde(rename = "hmac-sha256-hex")]
    HmacSha256Hex,
}

/// Written as `Authorization: Bearer {secret}`.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct HeaderTemplate {
    pub name: String,
    value: String,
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

impl ChannelManifest {
    /// The settings that the host keeps from the component.
    pub fn secrets(&self) -> impl Iterator<Item = &str> {
        self.signature
            .iter()
            .map(|signature| &signature.secret)
            .chain(self.credentials.keys())
            .map(String::as_str)
    }
}

impl HeaderTemplate {
    pub fn value(&self, secret: &str) -> String {
        self.value.replace("{secret}", secret)
    }
}

impl TryFrom<String> for HeaderTemplate {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        match text.split_once(':') {
            Some((name, value)) if !name.trim().is_empty() && value.contains("{secret}") => {
                Ok(Self { name: name.trim().into(), value: value.trim().into() })
            }
            _ => Err("expected a header such as `Authorization: Bearer {secret}`"),
        }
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
