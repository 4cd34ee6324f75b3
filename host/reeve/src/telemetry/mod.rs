//! What the host tells its operator's own tools. It tells nobody else anything.

mod metrics;
pub mod traces;

use crate::{config::Config, host::now};
use reeve_protocol::Millis;

pub struct Telemetry {
    pub metrics: metrics::Metrics,
    pub traces: Option<traces::Exporter>,
}

/// A piece of the work that a trigger caused. It holds ids and names, and nobody's words.
pub struct Work<'a> {
    pub trigger: &'a str,
    pub kind: Kind<'a>,
    pub began: Millis,
    pub failed: bool,
}

pub enum Kind<'a> {
    /// From its arrival until it is on disk.
    Trigger {
        channel: &'a str,
    },
    /// The batch of the Router's that it was in.
    Router,
    Task {
        id: &'a str,
    },
    /// Opening, closing, a model call or a tool call.
    Job {
        task: &'a str,
        name: &'static str,
        tool: Option<&'a str>,
    },
    /// From the decision to say it until it is delivered or parked.
    Reply {
        id: &'a str,
        channel: &'a str,
    },
}

impl Kind<'_> {
    fn name(&self) -> &'static str {
        match self {
            Self::Trigger { .. } => "trigger",
            Self::Router => "router",
            Self::Task { .. } => "task",
            Self::Job { name, .. } => name,
            Self::Reply { .. } => "reply",
        }
    }
}

impl Telemetry {
    pub fn new(config: &Config) -> anyhow::Result<Self> {
        let traces = config.traces.as_ref().map(|settings| traces::Exporter::new(config, settings));
        Ok(Self { metrics: Default::default(), traces: traces.transpose()? })
    }

    /// For work that has just ended.
    pub fn note(&self, work: Work<'_>) {
        let ended = now().max(work.began);
        self.metrics.note(&work, ended);
        self.traces.iter().for_each(|traces| traces.note(&work, ended));
    }
}
