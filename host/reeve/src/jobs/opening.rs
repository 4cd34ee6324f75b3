//! The start of a task, with its grant and the words of its request, and its end on the device.

use super::{Ending, Running};
use crate::{host::lock, keys, memory::archive};
use anyhow::Result;
use reeve_core::{
    task::{HOST_TOOLS, Mail, State},
    text::{PAGE_BYTES, head, quoted},
    thread::{Received, Thread},
};
use reeve_protocol::{Answer, Call, Opened, Reply, Right, Taint, visible};
use std::collections::BTreeSet;

const POSTS_SHOWN: usize = 10;
const BYTES_PER_POST: usize = 2000;

const SCHEDULED: &str = "They asked for this earlier, to be done at a set time. That time is now: do the work once, \
    and leave the scheduling to the host.";

impl Running {
    pub(super) async fn open(&self) -> Result<Ending> {
        let task = &self.task;
        let received = self.received(&task.mandate.trigger).await?;
        let mut taint = task.taint.clone();
        let asked = self.word_request(&received, &mut taint).await?;

        let mut parts = vec![format!("# Your task is {}", task.id)];
        let mut tools: Vec<String> = HOST_TOOLS.map(Into::into).into();
        let mut rights = BTreeSet::new();
        let mut servers = Vec::new();
        if task.device.is_some() {
            let granted = self.take_grant(&mut *self.holding().lock().await, &taint).await?;
            let (opened, known) = match granted {
                Ok(granted) => granted,
                Err(why) => return Ok(self.broken(why)),
            };
            taint.absorb(&known);
            servers.clone_from(&opened.servers);
            let holds = |right: &Right| opened.limits.rights.contains(right);
            rights.clone_from(&opened.limits.rights);
            if holds(&Right::Publish) && self.pull_request_channel(&received).is_some() {
                tools.push("open_pull_request".into());
            }
            parts.push(word_grant(task.brief.workspace.as_deref(), &opened));
            if holds(&Right::Read) && opened.clone.is_some() {
                parts.extend(self.read_repository(&mut taint).await?);
            }
        } else {
            parts.push("No device serves this task, so you have no files, commands or network.".into());
        }
        let plugins = self.host.plugins();
        let offered = plugins.offered().map(|(_, offered)| offered);
        let usable = offered.filter(|tool| tool.needs.first().is_none_or(|right| rights.contains(right)));
        tools.extend(usable.map(|tool| tool.spec.name.clone()));
        let (usable, places) = self.offer_channels(&received);
        tools.extend(usable);
        parts.extend(self.offer_servers(&servers, &mut tools, &mut taint).await?);
        parts.extend(places.into_iter().chain([asked]));
        Ok(Ending::Mail(Mail::Opened { job: self.id, request: parts.join("\n\n"), tools, taint }))
    }

    /// The thread so far, then the trigger, word for word.
    async fn word_request(&self, received: &Received, taint: &mut Taint) -> Result<String> {
        let (task, event) = (&self.task, &received.trigger.event);
        let thread: Thread = self.host.begin().require(&keys::thread(&task.thread)).await?;
        let mut earlier = Vec::new();
        if !thread.title.is_empty() {
            taint.absorb(&Taint::of(thread.titled_by, &thread.audience));
            earlier.push(format!("[title: {}]", visible(&thread.title)));
        }
        if let Some(text) = event.data["opening"]["text"].as_str().filter(|text| !text.trim().is_empty()) {
            let author = event.data["opening"]["author"].as_str().unwrap_or_default();
            let role = self.host.config.people.role_of_account(&thread.source, author);
            taint.absorb(&Taint::of(role, &thread.audience));
            earlier.push(format!(
                "[the first post, from an author who is {role}]\n> {}",
                quoted(head(text, PAGE_BYTES))
            ));
        }
        let posts = self.reader().posts(&thread.id, 0, POSTS_SHOWN, BYTES_PER_POST).await?;
        let (mut later, mut is_later) = (Vec::new(), false);
        for (id, (text, read)) in posts {
            if id == received.id() {
                is_later = true;
            } else if !is_later || self.has_missed(&id).await? {
                taint.absorb(&read);
                if is_later { &mut later } else { &mut earlier }.push(text);
            }
        }

        let mut parts = Vec::new();
        if !earlier.is_empty() {
            parts.push(format!("# The thread so far, {}\n\n{}", thread.id, earlier.join("\n\n")));
        }
        if !later.is_empty() {
            parts.push(format!("# Said in the thread since the request\n\n{}", later.join("\n\n")));
        }
        parts.push(format!("# The request\n\n{}", received.show(PAGE_BYTES)));
        parts.extend(task.brief.note.iter().map(|note| format!("[The Router adds: {}]", quoted(note))));
        parts.extend((event.kind == "schedule").then(|| SCHEDULED.into()));
        let rule = task
            .brief
            .grounds
            .as_ref()
            .and_then(|grounds| self.host.config.rules.iter().find(|rule| rule.name == grounds.rule));
        parts.extend(rule.map(|rule| format!("The team's rule for such messages: {}", rule.when.trim())));
        let silent_work = self.host.config.silent_work_prompt.as_deref();
        let silent_work = silent_work.unwrap_or(include_str!("../../prompts/silent-work.md"));
        parts.extend(task.is_silent().then(|| silent_work.trim().into()));
        Ok(parts.join("\n\n"))
    }

    /// Whether a post came before the task followed its thread, and is not the Router's to pass on.
    async fn has_missed(&self, post: &str) -> Result<bool> {
        let Some((post, story)) = archive::trigger(&self.host.db, post).await? else { return Ok(false) };
        Ok(!post.trigger.event.addressed && !story.tasks().any(|task| task == self.task.id))
    }

    /// Waits as long as the device sleeps, since nothing else would remove the clone.
    pub(super) async fn close(&self) -> Result<Ending> {
        let (host, task) = (&self.host, self.task.id.clone());
        let holding = self.holding();
        let mut held = holding.lock().await;
        *held = None;
        if self.task.state == State::Stopped {
            let _ = self.call_unseen(&Call::Revoke { grant: task.clone() }).await?;
        } else if let Ok(Reply { answer: Answer::Diff(diff), .. }) =
            self.call_unseen(&Call::Diff { task: task.clone() }).await?
            && !diff.patch.is_empty()
        {
            transact!(host, |txn| txn.put(&keys::diff(&task), &diff));
        }
        let closed = self.call_unseen(&Call::Close { task: task.clone() }).await?;
        lock(&host.devices.grants).remove(&task);
        let note = match closed {
            Ok(Reply { answer: Answer::Closed { unpublished }, .. }) => unpublished,
            Ok(_) => None,
            Err(why) => Some(format!("Its clone may remain. {why}")),
        };
        transact!(host, |txn| {
            txn.delete(&keys::told_of_wait(&task));
            note.iter().for_each(|note| txn.put(&keys::unpublished(&task), note));
        });
        Ok(Ending::Nothing)
    }
}

fn word_grant(workspace: Option<&str>, opened: &Opened) -> String {
    let mut lines = vec![match (workspace, opened.clone.as_ref().map(|clone| &clone.branch)) {
        (Some(workspace), Some(branch)) => {
            format!("You are in a clone of `{workspace}`, on the branch `{branch}`.")
        }
        _ => "You have no repository.".into(),
    }];
    lines.push("The device's owner allows this, and nothing else:".into());
    lines.extend(opened.rules.iter().map(|rule| format!("- {rule}")));
    for credential in &opened.credentials {
        lines.push(format!(
            "- The credential `{}` serves {}: {}",
            credential.name,
            credential.origin,
            credential.uses.join(", ")
        ));
    }
    if !opened.env.is_empty() {
        lines.push(format!("Commands get these variables: {}.", opened.env.join(", ")));
    }
    lines.join("\n")
}
