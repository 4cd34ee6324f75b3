use crate::{
    Fault, LoadError, Runtime,
    bindings::{filtering, types},
    error::one_line,
    plugin::{Plugin, world},
};
use reeve_core::event::{Trigger, Verdict};
use serde_json::Value;
use std::sync::Arc;

#[derive(Clone)]
pub struct Filter {
    plugin: Arc<Plugin<filtering::Guest>>,
}

world!(Filter, filtering);

impl Runtime {
    pub async fn load_filter(&self, name: &str, bytes: &[u8], settings: Value) -> Result<Filter, LoadError> {
        Ok(Filter { plugin: Plugin::load(self, name, bytes, settings).await? })
    }
}

impl Filter {
    /// For benchmarks: the next call needs a fresh instance.
    #[doc(hidden)]
    pub fn drop_instances(&self) {
        self.plugin.warm().clear();
    }

    pub async fn check(&self, trigger: &Trigger) -> Result<Verdict, Fault> {
        let trigger = types::Trigger::from(trigger);
        let verdict =
            self.plugin.call(|guest, store| Box::pin(async move { guest.call_check(store, &trigger).await }));
        Ok(match verdict.await? {
            filtering::Verdict::Drop(reason) => Verdict::Drop(one_line(&reason)),
            filtering::Verdict::Pass(reason) => Verdict::Pass(one_line(&reason)),
            filtering::Verdict::Accept(reason) => Verdict::Accept(one_line(&reason)),
        })
    }
}
