//! The `[channel]` table of a manifest: what the host does on a channel's behalf.

use serde::Deserialize;
use std::{collections::BTreeMap, num::NonZeroUsize};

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
