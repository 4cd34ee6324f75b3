//! One request, from its start to its end. The host feeds a [`Task`] its mail and its worker's commands,
//! and commits the task together with the [`Effect`]s.

mod bystanders;
mod checkout;
mod evidence;
mod hearing;
mod job;
mod obeying;
mod oversize;
mod progress;
mod release;

pub use checkout::{Checkout, Subject};
pub use evidence::{Deed, Evidence};
pub use job::{Job, JobKind, Mail, OpenJob, device_queue};
pub use obeying::HOST_TOOLS;
pub use oversize::trim_turn;
pub use release::Privacy;

use crate::{
    lane::Lane,
    text::gist,
    thread::Received,
    transcript::{Message, Usage},
    worker::{Reported, WorkerEvent},
};
use reeve_protocol::{Audience, Mandate, Millis, Right, Role, Taint};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Queued,
    Working,
    Waiting,
    Done,
    Failed,
    Stopped,
    Dropped,
}

impl State {
    pub fn is_open(self) -> bool {
        matches!(self, Self::Queued | Self::Working | Self::Waiting)
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "for", rename_all = "snake_case")]
pub enum Wait {
    Person,
    Approval { id: String },
    Device { name: String, until: Millis },
    Budget { id: String },
    Review,
    Resume,
}

impl fmt::Display for Wait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Person => write!(f, "an answer"),
            Self::Approval { id } => write!(f, "approval {id}"),
            Self::Device { name, .. } => write!(f, "the device {name}"),
            Self::Budget { id } => write!(f, "the budget {id}"),
            Self::Review => write!(f, "review"),
            Self::Resume => write!(f, "`resume`"),
        }
    }
}

/// What the Router adds to a trigger when it delegates. None of it gives any right.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Brief {
    /// For people only.
    pub title: String,
    pub workspace: Option<String>,
    pub note: Option<String>,
    /// That of the context in which the note was written.
    pub note_taint: Taint,
    /// For work that nobody asked for: the rule that covers it, and the words that show the intent.
    pub grounds: Option<Grounds>,
    /// The kind of worker, unless it is the standard one.
    #[serde(default)]
    pub worker: Option<String>,
    /// The branch to start from, unless it is the default one.
    #[serde(default)]
    pub branch: Option<String>,
    /// The number of a pull request in the workspace's repository, for a request made outside it.
    #[serde(default)]
    pub pull_request: Option<u64>,
}

pub const STANDARD_WORKER: &str = "worker";

impl Brief {
    pub fn kind(&self) -> &str {
        self.worker.as_deref().unwrap_or(STANDARD_WORKER)
    }
}

/// The code and settings that wrote a task's state.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WorkerVersion {
    pub id: String,
    pub plugin: String,
    pub version: String,
    /// Its digest. None if it is built in.
    pub package: Option<String>,
    /// The id of another version that could not take the task over.
    pub declined: Option<String>,
}

impl fmt::Display for WorkerVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.plugin, self.version)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Grounds {
    pub rule: String,
    pub quote: String,
    /// Nobody hears of the task unless it has a verified fix.
    pub silent: bool,
}

/// A trigger that is owed the task's next report.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Asker {
    pub trigger: String,
    pub thread: String,
    /// Who reads that thread, unless it is the task's own audience.
    #[serde(default)]
    pub audience: Option<Audience>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PullRequest {
    pub thread: String,
    pub url: String,
    /// Times that CI or a review has woken the task since a member last addressed it.
    pub rounds: u32,
    /// Its channel, and its address there.
    #[serde(default)]
    pub address: Option<(String, serde_json::Value)>,
}

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub rounds: u32,
    pub model_calls: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Task {
    pub id: String,
    pub brief: Brief,
    /// The start of its trigger's text.
    pub request: String,
    /// The role of whoever wrote that. A person may have taken a stranger's request on.
    pub requested_by: Role,
    pub thread: String,
    pub mandate: Mandate,
    pub device: Option<String>,
    /// The most that it asks of its device, by its kind of worker. None is all that the policy allows.
    #[serde(default)]
    pub rights: Option<BTreeSet<Right>>,
    /// None before its first step.
    #[serde(default)]
    pub worker: Option<WorkerVersion>,
    pub taint: Taint,
    pub state: State,
    pub waiting: Option<Wait>,
    pub paused: bool,
    /// Its latest report.
    pub summary: Option<String>,
    pub created: Millis,
    pub updated: Millis,
    /// Its place among all tasks.
    pub order: u64,
    pub usage: Usage,
    /// What its model calls cost, in millionths of the currency.
    pub micros: u64,
    pub model_calls: u32,
    /// The model call after which it last wrote or published.
    pub changed_at: u32,
    /// How long it has waited for a slot, and for anything else.
    pub queued_for: Millis,
    pub waited_for: Millis,
    /// The transcript's length.
    pub messages: u64,
    pub tools: Vec<String>,
    pub jobs: BTreeMap<u64, OpenJob>,
    /// When a call last went on as a job, its model had nothing to do but wait.
    #[serde(default)]
    pub waits_for_jobs: bool,
    /// Slow commands that ended well by themselves, and so are no servers. The latest is first.
    #[serde(default)]
    slow_commands: Vec<String>,
    pub evidence: Evidence,
    #[serde(default)]
    pub checkout: Checkout,
    #[serde(default)]
    pub privacy: Privacy,
    /// Its device's owner asked from their own terminal, so it starts from their local work.
    #[serde(default)]
    pub local: bool,
    /// The later messages that the tasks which it retries were passed, oldest first.
    #[serde(default)]
    pub corrections: Vec<String>,
    /// It has posted a review since somebody last asked it for something.
    #[serde(default)]
    pub has_reviewed: bool,
    pub pull_request: Option<PullRequest>,
    pub askers: Vec<Asker>,
    next_job: u64,
    /// It has had its `start` event.
    begun: bool,
    /// Its device has opened it, and not yet been told to close it.
    opened: bool,
    /// It has reported `done` once.
    answered: bool,
    awaits_review: bool,
    /// Events for the worker's next step. They wait there until something sets `woken`.
    pending: Vec<WorkerEvent>,
    woken: bool,
    /// A person's follow-up is among them.
    urgent: bool,
    /// Triggers that no model call has included yet.
    unread: Vec<String>,
    /// Triggers that it has been passed, and may hand back.
    heard: Vec<String>,
    /// While its latest report is a question: the triggers that it has been passed since, and has kept.
    #[serde(default)]
    since_question: Option<Vec<String>>,
    /// What woke it was no answer, so its question stands and is not put again.
    #[serde(default)]
    question_stands: bool,
    /// Model calls since a member last wrote to it.
    unattended_calls: u32,
    #[serde(default)]
    bystanders: bystanders::Bystanders,
    /// How much of its long results the store holds.
    #[serde(default)]
    pub output_bytes: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Effect {
    Append {
        index: u64,
        message: Message,
    },
    Dispatch {
        queue: String,
        id: u64,
        job: Job,
    },
    Withdraw {
        queue: String,
        id: u64,
    },
    /// For the Router to put into words.
    Report {
        trigger: String,
        state: Reported,
        summary: String,
    },
    /// In the host's own words.
    Notify {
        trigger: String,
        text: String,
    },
    Return {
        trigger: String,
        reason: Option<String>,
    },
    /// For the other tasks on its threads.
    Announce {
        text: String,
    },
}

impl Task {
    pub fn new(
        id: String,
        received: &Received,
        mandate: Mandate,
        brief: Brief,
        now: Millis,
        order: u64,
    ) -> Self {
        let mut taint = received.taint();
        if brief.note.is_some() {
            taint.absorb(&brief.note_taint);
        }
        Self {
            id,
            brief,
            request: gist(&received.trigger.event.text, 160),
            requested_by: received.trigger.role,
            thread: received.thread.clone(),
            mandate,
            device: None,
            rights: None,
            worker: None,
            taint,
            state: State::Queued,
            waiting: None,
            paused: false,
            summary: None,
            created: now,
            updated: now,
            order,
            usage: Usage::default(),
            micros: 0,
            model_calls: 0,
            changed_at: 0,
            queued_for: 0,
            waited_for: 0,
            messages: 0,
            tools: Vec::new(),
            jobs: BTreeMap::new(),
            waits_for_jobs: false,
            slow_commands: Vec::new(),
            evidence: Evidence::default(),
            checkout: Checkout::default(),
            privacy: Privacy::default(),
            local: false,
            corrections: Vec::new(),
            has_reviewed: false,
            pull_request: None,
            askers: vec![Asker {
                trigger: received.id().into(),
                thread: received.thread.clone(),
                audience: None,
            }],
            next_job: 0,
            begun: false,
            opened: false,
            answered: false,
            awaits_review: false,
            pending: Vec::new(),
            woken: true,
            urgent: false,
            unread: Vec::new(),
            heard: Vec::new(),
            since_question: None,
            question_stands: false,
            unattended_calls: 0,
            bystanders: Default::default(),
            output_bytes: 0,
        }
    }

    pub fn lane(&self) -> Lane {
        Lane::of(self.audience(), self.requested_by)
    }

    /// Whether a lane may know that it exists. An outsider's lane knows only outsiders' tasks.
    pub fn is_visible_to(&self, lane: &Lane) -> bool {
        lane.may_see(&self.mandate.audience) && (!lane.outsider || self.lane().outsider) && !self.is_hidden()
    }

    /// A member can always reach a task from its own thread, even if more people read there by now.
    pub fn is_visible_from(&self, message: &Received) -> bool {
        self.is_visible_to(&message.lane())
            || message.is_from_member() && message.thread == self.thread && !self.is_hidden()
    }

    /// The trigger under which it puts a question or a notice: that of whoever wrote to it last, among its
    /// own audience.
    pub fn asker(&self) -> &str {
        let latest = self.askers.iter().rfind(|asker| asker.audience.is_none());
        latest.map_or(&self.mandate.trigger, |asker| &asker.trigger)
    }

    /// Whether its worker has had the request. If so, an opening is a reopening.
    pub fn has_begun(&self) -> bool {
        self.begun
    }

    pub fn is_directed_by(&self, received: &Received) -> bool {
        received.is_from_member() || received.requester() == self.mandate.requester
    }

    pub fn is_silent(&self) -> bool {
        self.brief.grounds.as_ref().is_some_and(|grounds| grounds.silent)
    }

    /// Silent work that has nothing to show yet.
    pub fn is_hidden(&self) -> bool {
        self.is_silent() && self.pull_request.is_none()
    }

    pub fn status(&self) -> String {
        match &self.waiting {
            Some(wait) => format!("waiting for {wait}"),
            None if self.is_setting_up() => "setting up its workspace".into(),
            None => self.state.to_string(),
        }
    }
}
