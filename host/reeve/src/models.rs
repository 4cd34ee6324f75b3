//! The model of each role, and what its failures mean for the host's status.

use crate::{
    config::{self, Config},
    host::Host,
};
use anyhow::Result;
use reeve_daemon::secret::SecretSource;
use reeve_models::{Completion, Error, Request, Settings};
use std::time::Duration;

/// Low for English and code, and about right for Chinese.
const BYTES_PER_TOKEN: usize = 3;

pub struct Models {
    pub router: Model,
    pub worker: Model,
}

pub struct Model {
    /// Its name in the host's status.
    part: &'static str,
    client: reeve_models::Model,
    key: Option<SecretSource>,
    /// A context is compacted once it is larger.
    pub context_bytes: usize,
}

impl Models {
    pub fn new(config: &Config) -> Result<Self> {
        let router = ("router", &config.models.router);
        let worker = config.models.worker.as_ref().map_or(router, |worker| ("worker", worker));
        Ok(Self {
            router: Model::new(config, "the Router's model", router, 24_000)?,
            worker: Model::new(config, "the workers' model", worker, 100_000)?,
        })
    }
}

impl Model {
    fn new(
        config: &Config,
        part: &'static str,
        (role, written): (&str, &config::Model),
        usual_tokens: usize,
    ) -> Result<Self> {
        if let Some(key) = &written.key {
            config.secret(key).map_err(|error| config.file.error_at(&["models", role, "key"], error))?;
        }
        let settings = Settings {
            max_tokens: written.max_tokens,
            timeout: written.timeout_seconds.map(|seconds| Duration::from_secs(seconds.get().into())),
            extra: written.extra.clone(),
            ..Settings::new(written.api, &written.url, &written.name)
        };
        let client = reeve_models::Model::new(settings)
            .map_err(|error| config.file.error_at(&["models", role, error.setting], error.problem))?;
        let tokens = written.context_tokens.map_or(usual_tokens, Into::into);
        Ok(Self {
            part,
            client,
            key: written.key.clone(),
            context_bytes: tokens.saturating_mul(BYTES_PER_TOKEN),
        })
    }

    pub fn name(&self) -> &str {
        &self.client.settings().name
    }

    pub async fn complete(&self, host: &Host, request: Request<'_>) -> Result<Completion, Error> {
        let completed = match self.key.as_ref().map(|key| host.config.secret(key)).transpose() {
            Ok(key) => {
                let on_retry = |reason: &str| {
                    host.problems.set(self.part, format!("the model is unavailable: {reason}"))
                };
                self.client.complete(key.as_ref(), request, on_retry).await
            }
            Err(error) => Err(Error::Account(error.to_string())),
        };
        match &completed {
            Ok(_) | Err(Error::Overflow(_)) => host.problems.clear(self.part),
            Err(error) => host.problems.set(self.part, error),
        }
        completed
    }
}

/// For a failure that waiting may mend, the least wait. None if the request itself is at fault.
pub fn wait_for(error: &Error) -> Option<Option<Duration>> {
    match error {
        Error::Unavailable { retry_after, .. } => Some(*retry_after),
        Error::Account(_) => Some(None),
        Error::Overflow(_) | Error::Rejected(_) => None,
    }
}
