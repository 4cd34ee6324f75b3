//! A task's outbox commands, and the mail that it gets.

use super::{Checkout, Deed, Effect, Task, Wait};
use crate::{
    control::Actor,
    derive_id,
    transcript::{Call, ToolSpec, Turn, Usage},
    worker::Reported,
};
use reeve_protocol::Taint;
use serde::{Deserialize, Serialize};

const SLOW_COMMANDS_KEPT: usize = 16;
/// A task that ended while one of these ran would not know what it had done, or follow its pull request.
const AWAITED_TOOLS: [&str; 3] = ["publish", "open_pull_request", "post_review"];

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
    /// While an opening runs the workspace's set-up: its command, and its latest line of output.
    #[serde(default)]
    pub set_up: Option<String>,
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
    /// A call that has been answered and goes on, such as a server. Nothing waits for it.
    Background {
        call: String,
        what: String,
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
        #[serde(default)]
        checkout: Option<Box<Checkout>>,
    },
    SettingUp {
        job: u64,
        progress: String,
    },
    /// Answers a call whose command goes on.
    Backgrounded {
        job: u64,
        text: String,
        taint: Taint,
    },
    /// A person has released its repository, when it had made this many private reads.
    Released {
        reads: u64,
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
    /// A long result has been stored.
    Stored {
        bytes: u64,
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
        /// The part of `taint` that this call brought in, even if the task had it before.
        #[serde(default)]
        read: Taint,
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
        self.jobs.extend(kind.map(|kind| (id, OpenJob { kind, blocked: None, set_up: None })));
        effects.push(Effect::Dispatch { queue, id, job });
    }

    pub(super) fn withdraw(&mut self, id: u64, effects: &mut Vec<Effect>) {
        if let Some(job) = self.jobs.remove(&id) {
            effects.push(Effect::Withdraw { queue: self.queue_of(id, &job.kind), id });
        }
    }

    /// The job that runs a call of the model's.
    pub fn job_of(&self, wanted: &str) -> Option<u64> {
        let is_it = |job: &OpenJob| job.kind.call().is_some_and(|(call, _)| call == wanted);
        self.jobs.iter().find(|(_, job)| is_it(job)).map(|(id, _)| *id)
    }

    pub fn is_setting_up(&self) -> bool {
        self.jobs.values().any(|job| job.set_up.is_some())
    }

    /// Whether a command like this one has run for long and then ended well.
    pub fn has_seen_end(&self, command: &str) -> bool {
        self.slow_commands.contains(&command_id(command))
    }

    pub(super) fn note_slow_command(&mut self, command: &str) {
        let id = command_id(command);
        self.slow_commands.retain(|other| *other != id);
        self.slow_commands.insert(0, id);
        self.slow_commands.truncate(SLOW_COMMANDS_KEPT);
    }
}

impl OpenJob {
    /// Lets the worker go on without this call's result, if it may. Returns the call's id the first time.
    pub(super) fn stop_waiting(&mut self) -> Option<String> {
        let JobKind::Call { call, what, started: started @ false } = &mut self.kind else { return None };
        let is_awaited = what.split(' ').next().is_some_and(|tool| AWAITED_TOOLS.contains(&tool));
        // An approval can take days, and the worker must hear people meanwhile.
        *started = !is_awaited || self.blocked.is_some();
        started.then(|| call.clone())
    }
}

impl JobKind {
    /// The model's id for the call, and a line that describes it.
    pub fn call(&self) -> Option<(&str, &str)> {
        match self {
            Self::Call { call, what, .. } | Self::Background { call, what } => Some((call, what)),
            Self::Open | Self::Think => None,
        }
    }
}

/// The same for commands that differ only in their figures, such as a seed or a count.
fn command_id(command: &str) -> String {
    derive_id("cmd", &[&command.replace(|character: char| character.is_ascii_digit(), "")])
}
