//! A task's outbox commands, and the mail that it gets.

use super::{Deed, Effect, Task, Wait};
use crate::{
    control::Actor,
    transcript::{Call, ToolSpec, Turn, Usage},
    worker::Reported,
};
use reeve_protocol::Taint;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "job", rename_all = "snake_case")]
pub enum Job {
    /// Gets a grant and a clone, and words the request.
    Open,
    Close,
    /// Calls the model on the transcript's first `messages`.
    Think {
        instructions: String,
        tools: Vec<ToolSpec>,
        messages: u64,
    },
    Call(Call),
    /// Asks a person whether a report may go to a wider audience than its sources had.
    Release {
        trigger: String,
        state: Reported,
        summary: String,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OpenJob {
    pub kind: JobKind,
    pub blocked: Option<Wait>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum JobKind {
    Open,
    Think,
    /// `started`: the worker has been told that the result comes later.
    Call {
        call: String,
        what: String,
        started: bool,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "mail", rename_all = "snake_case")]
pub enum Mail {
    /// Has the task look at itself.
    Nudge,
    Trigger {
        id: String,
        note: Option<(String, Taint)>,
    },
    /// Background, read at the next step. It wakes nothing.
    Notice {
        text: String,
        taint: Taint,
    },
    Stop {
        by: Actor,
    },
    /// From the Watchdog. It wakes the task.
    Advice {
        text: String,
    },
    /// Ends one of its calls.
    Abort {
        job: u64,
        reason: String,
    },
    Pause,
    Resume,
    Opened {
        job: u64,
        request: String,
        tools: Vec<String>,
        taint: Taint,
    },
    Turn {
        job: u64,
        turn: Turn,
        usage: Usage,
        micros: u64,
    },
    Slow {
        job: u64,
    },
    Blocked {
        job: u64,
        on: Option<Wait>,
    },
    Result {
        job: u64,
        text: String,
        failed: bool,
        taint: Taint,
        deeds: Vec<Deed>,
    },
    /// The task cannot go on.
    Broken {
        job: u64,
        reason: String,
    },
}

/// Opening and closing share a queue, so that a reopened task's clone outlives the earlier closing.
pub fn device_queue(task: &str) -> String {
    format!("job.{task}.device")
}

impl Task {
    pub fn queue_of(&self, id: u64, kind: &JobKind) -> String {
        if *kind == JobKind::Open { device_queue(&self.id) } else { self.own_queue(id) }
    }

    fn own_queue(&self, id: u64) -> String {
        format!("job.{}.{id}", self.id)
    }

    /// The task waits for the job if it has a `kind`.
    pub(super) fn dispatch(&mut self, job: Job, kind: Option<JobKind>, effects: &mut Vec<Effect>) {
        let id = self.next_job;
        self.next_job += 1;
        let queue = match job {
            Job::Open | Job::Close => device_queue(&self.id),
            _ => self.own_queue(id),
        };
        self.jobs.extend(kind.map(|kind| (id, OpenJob { kind, blocked: None })));
        effects.push(Effect::Dispatch { queue, id, job });
    }

    pub(super) fn withdraw(&mut self, id: u64, effects: &mut Vec<Effect>) {
        if let Some(job) = self.jobs.remove(&id) {
            effects.push(Effect::Withdraw { queue: self.queue_of(id, &job.kind), id });
        }
    }

    /// The job that runs a call of the model's.
    pub fn job_of(&self, wanted: &str) -> Option<u64> {
        let is_it = |job: &OpenJob| matches!(&job.kind, JobKind::Call { call, .. } if call == wanted);
        self.jobs.iter().find(|(_, job)| is_it(job)).map(|(id, _)| *id)
    }
}
