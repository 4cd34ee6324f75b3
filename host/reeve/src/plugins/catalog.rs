//! The plugins that a table can name: those built in, and over them those installed.

use super::registry::{self, Registry, Version};
use crate::{
    host::lock,
    packages::{Package, Trust},
};
use anyhow::Result;
use reeve_runtime::{Fault, Manifest, builtins};
use reeve_store::Db;
use std::{
    borrow::Cow,
    collections::BTreeMap,
    sync::{Arc, LazyLock, Mutex},
};

/// Among its last 32 calls.
const FAULTS_TO_ALARM: u32 = 3;

/// One version of a plugin.
pub struct Plugin {
    pub manifest: Manifest,
    pub bytes: Cow<'static, [u8]>,
    /// Its package's digest. None if it is built in.
    pub package: Option<String>,
    health: Mutex<Health>,
}

#[derive(Default)]
struct Health {
    /// A bit for each call, set if it faulted.
    recent: u32,
    alarm: Option<String>,
}

impl Plugin {
    pub(super) async fn stored(db: &Db, trust: &Trust, digest: &str) -> Result<Self> {
        let package = registry::package(db, digest).await?;
        trust.admit(&package)?;
        Ok(Self::from(&package))
    }

    pub(super) fn built_in(name: &str) -> Option<Arc<Self>> {
        BUILT_IN.get(name).cloned()
    }

    /// Takes the outcome of each call. A component's own error is no fault.
    pub fn note(&self, fault: Option<&Fault>) {
        let fault = fault.filter(|fault| !matches!(fault, Fault::Failed(_)) && self.package.is_some());
        let mut health = lock(&self.health);
        health.recent = health.recent << 1 | u32::from(fault.is_some());
        if let Some(fault) = fault.filter(|_| health.recent.count_ones() >= FAULTS_TO_ALARM) {
            health.alarm = Some(fault.to_string());
        }
    }

    pub fn raise_alarm(&self, why: String) {
        lock(&self.health).alarm = Some(why);
    }

    /// The latest fault, once it keeps faulting.
    pub fn alarm(&self) -> Option<String> {
        lock(&self.health).alarm.clone()
    }

    pub(super) fn silence(&self) {
        *lock(&self.health) = Health::default();
    }

    pub fn title(&self) -> String {
        format!("{} {}", self.manifest.name, self.manifest.version)
    }
}

impl From<&Package> for Plugin {
    fn from(package: &Package) -> Self {
        let (bytes, digest) = (package.component.clone().into(), package.digest.clone());
        Self { manifest: package.manifest.clone(), bytes, package: Some(digest), health: Mutex::default() }
    }
}

static BUILT_IN: LazyLock<BTreeMap<&str, Arc<Plugin>>> = LazyLock::new(|| {
    let each = builtins().iter().map(|(name, builtin)| {
        let (manifest, bytes) = (builtin.manifest.clone(), builtin.bytes.into());
        (*name, Arc::new(Plugin { manifest, bytes, package: None, health: Mutex::default() }))
    });
    each.collect()
});

/// One that is damaged, or no longer trusted, is an error only for a table that names it.
pub type Entry = Result<Arc<Plugin>, String>;

#[derive(Clone)]
pub struct Catalog {
    pub in_force: BTreeMap<String, Entry>,
    pub shadows: BTreeMap<String, Entry>,
}

impl Catalog {
    /// `known` are admitted by `trust`, and need not be read.
    pub async fn load(db: &Db, trust: &Trust, registry: &Registry, known: &[Arc<Plugin>]) -> Self {
        let mut in_force: BTreeMap<_, _> =
            BUILT_IN.iter().map(|(name, plugin)| ((*name).to_owned(), Ok(plugin.clone()))).collect();
        for (name, versions) in &registry.installed {
            if let Some(version) = versions.last() {
                in_force.insert(name.clone(), entry(db, trust, version, known).await);
            }
        }
        let mut shadows = BTreeMap::new();
        for (name, version) in &registry.shadows {
            shadows.insert(name.clone(), entry(db, trust, version, known).await);
        }
        Self { in_force, shadows }
    }

    pub fn usable(&self) -> impl Iterator<Item = &Arc<Plugin>> {
        self.in_force.values().flatten()
    }

    /// As it would be with the shadows in force.
    pub fn shadowed(&self) -> Self {
        let in_force = self.in_force.clone().into_iter().chain(self.shadows.clone()).collect();
        Self { in_force, shadows: BTreeMap::new() }
    }
}

async fn entry(db: &Db, trust: &Trust, version: &Version, known: &[Arc<Plugin>]) -> Entry {
    match known.iter().find(|plugin| plugin.package.as_ref() == Some(&version.digest)) {
        Some(plugin) => Ok(plugin.clone()),
        None => {
            Plugin::stored(db, trust, &version.digest).await.map(Arc::new).map_err(|why| format!("{why:#}"))
        }
    }
}
