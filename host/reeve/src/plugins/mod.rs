//! The components in force, as one snapshot, and all that replaces it. `docs/swapping.md` is the manual.

mod assembly;
mod catalog;
pub mod desk;
pub mod installing;
pub mod keeping;
mod registry;
mod section;
pub mod shadow;
pub mod stepping;
pub mod tending;
mod untrusted;

pub use catalog::Plugin;
pub use section::Section;

use crate::{
    channels::Channel,
    config::Config,
    filters::{OVERRIDES, Override, Slot},
    host::now,
};
use anyhow::Result;
use catalog::Catalog;
use indexmap::IndexMap;
use reeve_core::{etiquette::Style, router::WorkerOffer, transcript::ToolSpec};
use reeve_runtime::{Offered, Runtime, Tool};
use reeve_store::{Db, Range};
use registry::Registry;
use serde_json::Value;
use shadow::Shadow;
use std::{
    collections::HashMap,
    path::Path,
    sync::{Arc, LazyLock},
};
use stepping::{Earlier, WorkerKind};

/// The tools that the host serves to tasks itself.
static HOST_TOOLS: LazyLock<Vec<ToolSpec>> = LazyLock::new(|| {
    serde_json::from_str(include_str!("../../prompts/task-tools.json"))
        .expect("every task's test reads this file")
});

pub struct Plugins {
    pub channels: IndexMap<String, Arc<Channel>>,
    /// In the order in which they decide.
    pub filters: Vec<Arc<Slot>>,
    pub shadow: Option<Arc<Shadow>>,
    pub workers: IndexMap<String, Arc<WorkerKind>>,
    pub tools: Vec<Arc<Toolbox>>,
    /// The tables whose plugin is no longer trusted, each with the reason.
    pub stopped: IndexMap<String, String>,
    earlier_workers: Earlier,
    /// What it was made from. The host's other settings stay as they were at its start.
    config: Arc<Config>,
    registry: Registry,
    catalog: Catalog,
    origins: HashMap<String, Origin>,
    runtime: Runtime,
}

/// A `[tools.NAME]` table.
pub struct Toolbox {
    pub component: Tool,
    pub plugin: Arc<Plugin>,
}

/// What one table, such as `filters.team`, was loaded from. While this stays the same, so does its component.
struct Origin {
    table: toml::Table,
    plugin: Option<Arc<Plugin>>,
    settings: Option<Value>,
}

impl Plugins {
    /// A channel that is no longer configured gets the stricter one.
    pub fn style_of(&self, channel: &str) -> Style {
        self.channels.get(channel).map_or(Style::Chat, |channel| channel.style())
    }

    /// Deletes the overrides of filters that were edited or removed, which else would return with the earlier
    /// text. Where a swap has brought settings, it may yet be rolled back, so those stay.
    pub async fn drop_lapsed_overrides(&self, db: &Db) -> Result<()> {
        for (key, bytes) in db.scan_bytes(Range::below(OVERRIDES, usize::MAX)).await? {
            let Ok(stored) = reeve_store::decode::<Override>(&key, &bytes) else { continue };
            let is_kept = self.filters.iter().filter(|slot| slot.key() == key).any(|slot| {
                let origin = self.origins.get(&format!("filters.{}", slot.name));
                slot.configured == stored.configured || origin.is_some_and(|origin| origin.settings.is_some())
            });
            let mut txn = db.begin(now());
            if !is_kept && txn.get_bytes(&key).await? == Some(bytes) {
                txn.delete(&key);
                match txn.commit().await {
                    // It has just been replaced.
                    Err(reeve_store::Error::Conflict) => {}
                    outcome => outcome?,
                }
            }
        }
        Ok(())
    }

    pub fn offered(&self) -> impl Iterator<Item = (&Toolbox, &Offered)> {
        self.tools
            .iter()
            .flat_map(|tool| tool.component.specs().iter().map(move |offered| (&**tool, offered)))
    }

    pub fn specs(&self, names: &[String]) -> Vec<ToolSpec> {
        let all = self.offered().map(|(_, offered)| &offered.spec).chain(HOST_TOOLS.iter());
        all.filter(|spec| names.contains(&spec.name)).cloned().collect()
    }

    pub fn worker_offers(&self) -> Vec<WorkerOffer> {
        let offer = |(name, kind): (&String, &Arc<WorkerKind>)| WorkerOffer {
            name: name.clone(),
            description: kind.description.clone(),
        };
        self.workers.iter().map(offer).collect()
    }
}

fn runtime(data_dir: &Path) -> Result<Runtime> {
    crate::runtime(&data_dir.join("cache"))
}
