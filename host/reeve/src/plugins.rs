//! Loads the components that the configuration names.

use crate::{
    channels::{CHAT, Channel},
    config::{Config, check_name},
    filters::Slot,
};
use anyhow::{Context, Result, bail};
use futures_util::future::try_join_all;
use indexmap::IndexMap;
use reeve_core::{etiquette::Style, transcript::ToolSpec};
use reeve_daemon::toml_file::closest;
use reeve_runtime::{Builtin, LoadError, Offered, Runtime, Tool, Worker, World, builtins};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use std::sync::Arc;

pub struct Plugins {
    pub channels: IndexMap<String, Arc<Channel>>,
    /// In the order in which they decide.
    pub filters: Vec<Slot>,
    pub worker: Worker,
    pub tools: Vec<Tool>,
    /// The tools that the host serves to tasks itself.
    pub host_tools: Vec<ToolSpec>,
}

impl Plugins {
    pub async fn load(config: &Config) -> Result<Self> {
        let runtime =
            crate::shared_runtime().map_or_else(|| Runtime::new(&config.data_dir.join("cache")), Ok);
        let runtime = &runtime.context("cannot set up the cache of compiled components")?;

        if config.channels.contains_key(CHAT) {
            bail!(config.file.error_at(&["channels", CHAT], "`chat` is built in; choose another name"));
        }
        let chat = toml::Table::from_iter([("plugin".into(), CHAT.into())]);
        let channels =
            config.channels.iter().map(|(name, table)| (name.as_str(), table)).chain([(CHAT, &chat)]);
        let channels = channels.map(|(name, table)| async move {
            let section = Section::new(config, "channels", name, table)?;
            anyhow::Ok((name.to_owned(), Arc::new(Channel::load(runtime, section).await?)))
        });
        let filters = config.filters.iter().map(|(name, table)| async move {
            let mut section = Section::new(config, "filters", name, table)?;
            let (plugin, configured) = (section.plugin(World::Filter)?, section.settings());
            let base = runtime.load_filter(name, plugin.bytes, configured.clone()).await;
            let base = Some(base.map_err(|error| section.refusal(error))?);
            anyhow::Ok(Slot {
                name: name.clone(),
                plugin,
                configured,
                base,
                runtime: runtime.clone(),
                loaded: None.into(),
            })
        });
        let instructions =
            config.worker_prompt.as_ref().map_or(json!({}), |text| json!({ "instructions": text }));
        let worker =
            async { Ok(runtime.load_worker("worker", builtin("worker")?.bytes, instructions).await?) };
        let tools =
            async { Ok(runtime.load_tool("workspace", builtin("workspace")?.bytes, json!({})).await?) };
        let (channels, mut filters, worker, tools) =
            tokio::try_join!(try_join_all(channels), try_join_all(filters), worker, tools)?;
        if filters.is_empty() {
            let (name, plugin, runtime) = ("rules".into(), builtin("rules")?, runtime.clone());
            filters.push(Slot {
                name,
                plugin,
                configured: json!({}),
                base: None,
                runtime,
                loaded: None.into(),
            });
        }
        for (name, destination) in &config.destinations {
            let channel = channels.iter().find(|(known, _)| *known == destination.channel);
            if !channel.is_some_and(|(_, channel)| channel.manifest.sends("post")) {
                let why = format!("`{}` is not a configured channel that can post", destination.channel);
                bail!(config.file.error_at(&["destinations", name, "channel"], why));
            }
        }
        let host_tools = serde_json::from_str(include_str!("../prompts/task-tools.json"))?;
        Ok(Self { channels: channels.into_iter().collect(), filters, worker, tools: vec![tools], host_tools })
    }

    /// A channel that is no longer configured gets the stricter one.
    pub fn style_of(&self, channel: &str) -> Style {
        self.channels.get(channel).map_or(Style::Chat, |channel| channel.style())
    }

    pub fn offered(&self) -> impl Iterator<Item = (&Tool, &Offered)> {
        self.tools.iter().flat_map(|tool| tool.specs().iter().map(move |offered| (tool, offered)))
    }

    pub fn specs(&self, names: &[String]) -> Vec<ToolSpec> {
        let all = self.offered().map(|(_, offered)| &offered.spec).chain(&self.host_tools);
        all.filter(|spec| names.contains(&spec.name)).cloned().collect()
    }
}

fn builtin(name: &str) -> Result<&'static Builtin> {
    builtins().get(name).with_context(|| format!("this build lacks the component {name}"))
}

/// One plugin's table in the configuration. The host takes its own keys, and the plugin gets the rest.
pub struct Section<'a> {
    pub config: &'a Config,
    kind: &'static str,
    pub name: &'a str,
    rest: toml::Table,
    taken: Vec<String>,
}

impl<'a> Section<'a> {
    fn new(config: &'a Config, kind: &'static str, name: &'a str, table: &toml::Table) -> Result<Self> {
        check_name(&config.file, kind, name)?;
        Ok(Self { config, kind, name, rest: table.clone(), taken: Vec::new() })
    }

    pub fn error(&self, key: &str, message: impl std::fmt::Display) -> anyhow::Error {
        self.config.file.error_at(&[self.kind, self.name, key], message).into()
    }

    pub fn take<T: DeserializeOwned>(&mut self, key: &str) -> Result<Option<T>> {
        self.taken.push(key.into());
        let value = self.rest.remove(key).map(toml::Value::try_into).transpose();
        value.map_err(|error| self.error(key, error.message()))
    }

    pub fn require<T: DeserializeOwned>(&mut self, key: &str) -> Result<T> {
        self.take(key)?.ok_or_else(|| match closest(key, self.rest.keys().map(String::as_str)) {
            Some(misspelt) => self.error(misspelt, format!("unknown field `{misspelt}`, expected `{key}`")),
            None => self.error(key, "this key is missing"),
        })
    }

    pub fn plugin(&mut self, world: World) -> Result<&'static Builtin> {
        let name: String = self.require("plugin")?;
        let fitting = || builtins().iter().filter(|(_, plugin)| plugin.manifest.world == world);
        fitting().find(|(known, _)| **known == name).map(|(_, plugin)| plugin).ok_or_else(|| {
            let known = listed(fitting().map(|(name, _)| *name));
            self.error("plugin", format!("unknown variant `{name}`, expected one of {known}"))
        })
    }

    pub fn settings(&self) -> Value {
        json!(self.rest)
    }

    pub fn refusal(&self, error: LoadError) -> anyhow::Error {
        let LoadError::Settings { path, mut message } = error else { return self.error("plugin", error) };
        // The plugin does not know the host's keys, and one of them may be what was meant.
        if path.len() <= 1 && message.starts_with("unknown field") {
            let taken = listed(self.taken.iter().map(String::as_str));
            message = match message.strip_suffix("there are no fields") {
                Some(start) => format!("{start}expected one of {taken}"),
                None => format!("{message}, {taken}"),
            };
        }
        let keys: Vec<&str> =
            [self.kind, self.name].into_iter().chain(path.iter().map(String::as_str)).collect();
        self.config.file.error_at(&keys, message).into()
    }
}

fn listed<'n>(names: impl Iterator<Item = &'n str>) -> String {
    names.map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ")
}
