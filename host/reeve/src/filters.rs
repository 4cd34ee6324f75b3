//! The chain of filters. Each has its configured settings, unless the store holds newer ones.

use crate::host::Host;
use anyhow::Result;
use reeve_core::event::{Trigger, Verdict};
use reeve_protocol::Role;
use reeve_runtime::{Builtin, Filter, LoadError, Runtime};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::Mutex;

pub struct Slot {
    pub name: String,
    pub plugin: &'static Builtin,
    pub configured: Value,
    /// None for the slot that a host with no filter has, so that rules can be added to it.
    pub base: Option<Filter>,
    pub runtime: Runtime,
    /// The latest [`Override`], compiled.
    pub loaded: Mutex<Option<(Value, Filter)>>,
}

/// Settings that were changed while the host ran.
#[derive(Serialize, Deserialize)]
pub struct Override {
    /// It lapses when the configuration no longer says this.
    pub configured: Value,
    pub settings: Value,
}

impl Slot {
    pub fn key(&self) -> String {
        format!("filter/{}", self.name)
    }

    pub fn in_force(&self, stored: Option<Override>) -> Value {
        let stored = stored.filter(|stored| stored.configured == self.configured);
        stored.map_or_else(|| self.configured.clone(), |stored| stored.settings)
    }

    pub async fn settings(&self, host: &Host) -> Result<Value> {
        Ok(self.in_force(host.db.get(&self.key()).await?))
    }

    pub async fn load(&self, settings: &Value) -> Result<Filter, LoadError> {
        self.runtime.load_filter(&self.name, self.plugin.bytes, settings.clone()).await
    }

    /// None while the configured settings are in force.
    pub async fn changed(&self, host: &Host) -> Result<Option<Filter>> {
        let settings = self.settings(host).await?;
        if settings == self.configured {
            return Ok(None);
        }
        let mut loaded = self.loaded.lock().await;
        if loaded.as_ref().is_none_or(|(compiled, _)| *compiled != settings) {
            *loaded = Some((settings.clone(), self.load(&settings).await?));
        }
        Ok(loaded.as_ref().map(|(_, filter)| filter.clone()))
    }

    /// No change can shut an owner out: where one would drop an owner, the configuration decides.
    pub async fn check(&self, changed: Option<&Filter>, trigger: &Trigger) -> Verdict {
        if changed.is_some() {
            let verdict = verdict(changed, trigger).await;
            if trigger.role < Role::Owner || !matches!(verdict, Verdict::Drop(_)) {
                return verdict;
            }
        }
        verdict(self.base.as_ref(), trigger).await
    }
}

/// A filter that fails drops the trigger, which stays on record.
async fn verdict(filter: Option<&Filter>, trigger: &Trigger) -> Verdict {
    let Some(filter) = filter else { return Verdict::Pass(String::new()) };
    filter.check(trigger).await.unwrap_or_else(|fault| Verdict::Drop(fault.to_string()))
}

/// The first verdict that is not `pass`, with its filter's name.
pub async fn judge(host: &Host, trigger: &Trigger) -> Result<Option<(String, Verdict)>> {
    match first_verdict(host, trigger, true).await? {
        // A change to one filter may have taken away the `accept` that kept an owner from the next.
        Some((_, Verdict::Drop(_))) if trigger.role == Role::Owner => {
            first_verdict(host, trigger, false).await
        }
        verdict => Ok(verdict),
    }
}

async fn first_verdict(
    host: &Host,
    trigger: &Trigger,
    with_changes: bool,
) -> Result<Option<(String, Verdict)>> {
    for slot in &host.plugins().filters {
        let changed = if with_changes { slot.changed(host).await? } else { None };
        match slot.check(changed.as_ref(), trigger).await {
            Verdict::Pass(_) => {}
            verdict => return Ok(Some((slot.name.clone(), verdict))),
        }
    }
    Ok(None)
}
