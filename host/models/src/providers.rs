//! What a first configuration uses, going by the key in the environment.

use crate::Api;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Provider {
    pub title: &'static str,
    pub api: Api,
    pub url: &'static str,
    pub key_variable: &'static str,
    /// Small and fast.
    pub router: &'static str,
    pub worker: &'static str,
}

/// In order of preference.
pub const USUAL_PROVIDERS: [Provider; 3] = [
    Provider {
        title: "DeepSeek",
        api: Api::OpenAi,
        url: "https://api.deepseek.com",
        key_variable: "DEEPSEEK_API_KEY",
        router: "deepseek-flash",
        worker: "deepseek-v4-pro",
    },
    Provider {
        title: "Anthropic",
        api: Api::Anthropic,
        url: "https://api.anthropic.com",
        key_variable: "ANTHROPIC_API_KEY",
        router: "claude-haiku-4-5",
        worker: "claude-sonnet-5",
    },
    Provider {
        title: "OpenAI",
        api: Api::OpenAi,
        url: "https://api.openai.com/v1",
        key_variable: "OPENAI_API_KEY",
        router: "gpt-5.6-luna",
        worker: "gpt-5.6-terra",
    },
];

/// The first provider whose key is set and not blank.
pub fn usual_provider(variable: impl Fn(&str) -> Option<String>) -> Option<Provider> {
    USUAL_PROVIDERS
        .into_iter()
        .find(|provider| variable(provider.key_variable).is_some_and(|key| !key.trim().is_empty()))
}
