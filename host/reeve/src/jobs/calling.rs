//! One tool call of a worker's, by a component or by the host itself.

use super::{
    Ending, Running, SET_UP_TOOL,
    acting::{Acting, Learnt},
    device::Told,
};
use crate::{
    keys,
    memory::{links, notes, search},
    plugins::Toolbox,
    recall::Reader,
    records::Spilled,
};
use anyhow::Result;
use reeve_core::{
    memory::note::Scribe,
    task::{JobKind, Mail},
    transcript::Call,
};
use reeve_protocol::{Answer, Component, Taint};
use serde::{Deserialize, de::DeserializeOwned};
use std::{convert::Infallible, sync::Arc, time::Duration};

/// A call that takes longer is answered as started, and the worker goes on.
const GRACE: Duration = Duration::from_secs(10);
/// For a worker that only waits. Telling it costs a model call on its whole context, which is worth making
/// before a provider's cache lapses, most often after five minutes.
const LONG_GRACE: Duration = Duration::from_secs(240);
/// For such a worker's command that has yet to be seen to end. It may be a server.
const UNFAMILIAR_GRACE: Duration = Duration::from_secs(30);

#[derive(Deserialize)]
struct Recall {
    id: String,
    page: Option<usize>,
}

#[derive(Deserialize)]
struct Search {
    query: String,
}

#[derive(Deserialize)]
struct Remember {
    text: String,
    replaces: Option<String>,
}

#[derive(Deserialize)]
struct Run {
    command: String,
}

#[derive(Deserialize)]
struct ReadJob {
    job: String,
}

pub fn arguments<T: DeserializeOwned>(call: &Call) -> Result<T, String> {
    serde_json::from_str(&call.arguments).map_err(|error| format!("The arguments do not fit: {error}."))
}

impl Running {
    pub(super) async fn call(&self, call: Call) -> Result<Ending> {
        let mut learnt = Learnt::default();
        let result = tokio::select! {
            biased;
            result = self.answer(&call, &mut learnt) => result?,
            Err(error) = self.report_slowness(&call) => return Err(error),
            Err(error) = self.send_to_background(&call) => return Err(error),
        };
        let Learnt { mut taint, read, deeds, fault } = learnt;
        taint.absorb(&read);
        fault.map_or(Ok(()), Err)?;
        let failed = result.is_err();
        let text = self.shorten(result.unwrap_or_else(|why| why), &taint).await?;
        Ok(Ending::Mail(Mail::Result { job: self.id, text, failed, taint, read, deeds }))
    }

    async fn report_slowness(&self, call: &Call) -> Result<Infallible> {
        let grace = match arguments(call) {
            _ if !self.task.waits_for_jobs => GRACE,
            Ok(Run { command }) if !self.task.has_seen_end(&command) => UNFAMILIAR_GRACE,
            _ => LONG_GRACE,
        };
        loop {
            tokio::time::sleep(self.host.config.benchmark.scaled(grace)).await;
            let job = self.host.task(&self.task.id).await?.and_then(|mut task| task.jobs.remove(&self.id));
            match job {
                Some(job) if job.blocked.is_some() => {}
                Some(job) if matches!(job.kind, JobKind::Call { started: false, .. }) => {
                    self.tell(&Mail::Slow { job: self.id }).await?;
                }
                _ => std::future::pending().await,
            }
        }
    }

    async fn answer(&self, call: &Call, learnt: &mut Learnt) -> Told<String> {
        if let Some(result) = self.call_server(call, learnt).await? {
            return Ok(result);
        }
        match call.name.as_str() {
            "recall" => self.recall(told!(arguments(call)), learnt).await,
            "search_memory" => self.search(told!(arguments(call)), &mut learnt.read).await,
            "remember" => self.remember(told!(arguments(call))).await,
            "read_thread" => self.read_thread(&mut learnt.read).await,
            "deliver" => self.deliver_elsewhere(told!(arguments(call))).await,
            "read_job" => self.read_job(told!(arguments(call)), &mut learnt.taint).await,
            "open_pull_request" => self.open_pull_request(told!(arguments(call)), &mut learnt.deeds).await,
            "post_review" => self.post_review(told!(arguments(call)), &mut learnt.deeds).await,
            "read_pull_request_diff" => self.read_diff(told!(arguments(call)), learnt).await,
            "fetch_origin" => self.fetch(learnt).await,
            SET_UP_TOOL => self.set_up_again(learnt).await,
            name => {
                let plugins = self.host.plugins();
                let Some((Toolbox { component: tool, plugin }, offered)) =
                    plugins.offered().find(|(_, offered)| offered.spec.name == name)
                else {
                    return Ok(Err(format!("The tool `{name}` is no longer installed.")));
                };
                let component =
                    Component { name: format!("{}.{name}", tool.name()), digest: tool.digest().into() };
                let device =
                    Arc::new(Acting::new(self, component, offered.needs.clone(), !self.task.is_hidden()));
                let result =
                    self.while_trusted(plugin, tool.call(name, &call.arguments, device.clone())).await;
                *learnt = device.take_learnt();
                let result =
                    told!(result.ok_or(format!("The tool `{name}` was stopped: it is no longer trusted.")));
                plugin.note(result.as_ref().err());
                Ok(result.unwrap_or_else(|fault| Err(format!("The tool broke down: {fault}."))))
            }
        }
    }

    async fn recall(&self, Recall { id, page }: Recall, learnt: &mut Learnt) -> Told<String> {
        let (text, read) = told!(self.reader().recall(&id, page.unwrap_or(1)).await?);
        transact!(self.host, |txn| links::reinforce(txn, &self.task.lane(), &self.task.id, &id).await?);
        // The rest of one of its own long results is nothing new.
        let spilled: Option<Spilled> = self.host.db.get(&keys::output(&id)).await?;
        let is_own = spilled.is_some_and(|spilled| spilled.task == self.task.id);
        if is_own { &mut learnt.taint } else { &mut learnt.read }.absorb(&read);
        Ok(Ok(text))
    }

    async fn search(&self, Search { query }: Search, taint: &mut Taint) -> Told<String> {
        let (text, read) = search::tell(&self.host.db, &self.task.lane(), &query).await?;
        taint.absorb(&read);
        Ok(Ok(text))
    }

    async fn remember(&self, Remember { text, replaces }: Remember) -> Told<String> {
        let scribe = told!(Scribe::worker(&self.task));
        let note =
            told!(transact!(self.host, |txn| notes::keep(txn, &scribe, &text, replaces.as_deref()).await?));
        let caveat =
            if note.is_trusted() { "" } else { " It is marked untrusted, as some of what you read is." };
        Ok(Ok(format!("Kept as {}.{caveat}", note.id)))
    }

    pub(super) fn reader(&self) -> Reader<'_> {
        let task = &self.task;
        let pull_request = task.pull_request.iter().map(|pull| pull.thread.clone());
        let threads = pull_request.chain([task.thread.clone()]).collect();
        Reader { host: &self.host, lane: task.lane(), threads, task: Some(&task.id) }
    }

    async fn read_job(&self, ReadJob { job }: ReadJob, taint: &mut Taint) -> Told<String> {
        let task = &self.task;
        let queue = task.job_of(&job).map(|id| task.queue_of(id, &task.jobs[&id].kind));
        let Some(request) = queue.and_then(|queue| self.host.devices.request_of(&queue)) else {
            return Ok(Err(format!("No job {job} is running.")));
        };
        let reply =
            told!(self.call_device(&reeve_protocol::Call::Peek { task: task.id.clone(), request }).await?);
        taint.absorb(&reply.taint.unwrap_or_default());
        Ok(Ok(match reply.answer {
            Answer::Peeked(Some(output)) if !output.is_empty() => output,
            _ => "It has no output to show.".into(),
        }))
    }
}
