//! Opens a pull request through the channel that the task came from, and subscribes the task to it.

use super::{Running, device::Told};
use crate::{channels::Channel, ingest::thread_id, keys, scheduler::backoff, tasks};
use reeve_core::{
    derive_id,
    task::Deed,
    text::{gist, harmless},
    thread::{Received, Thread},
};
use reeve_runtime::{ChannelError, Outgoing};
use serde::Deserialize;
use serde_json::json;
use std::{sync::Arc, time::Duration};

const KIND: &str = "pull-request";
const MOST_ATTEMPTS: u32 = 8;
const LONGEST_PAUSE: Duration = Duration::from_secs(3600);

#[derive(Deserialize)]
pub struct Proposal {
    title: String,
    background: String,
    change: String,
    verification: String,
    #[serde(default)]
    draft: bool,
}

#[derive(Deserialize)]
struct Receipt {
    thread: String,
    url: String,
}

impl Running {
    pub(super) fn pull_request_channel(&self, received: &Received) -> Option<Arc<Channel>> {
        let channel = self.host.channel(&received.trigger.source);
        channel.filter(|channel| channel.manifest.sends.iter().any(|kind| kind == KIND))
    }

    pub(super) async fn open_pull_request(&self, proposal: Proposal, deeds: &mut Vec<Deed>) -> Told<String> {
        let (host, task) = (&self.host, &self.task);
        let received = self.received(&task.mandate.trigger).await?;
        let Proposal { title, background, change, verification, draft } = proposal;
        let refusal = |why: &str| Ok(Err(format!("Not opened: {why}.")));
        let Some(channel) = self.pull_request_channel(&received) else {
            return refusal("the channel is gone");
        };
        let Some(branch) = &task.evidence.branch else { return refusal("`publish` your commits first") };
        if let Some(pull) = &task.pull_request {
            return refusal(&format!("you already have {}, and `publish` updates it", pull.url));
        } else if [&title, &background, &change, &verification].iter().any(|part| part.trim().is_empty()) {
            return refusal("it needs a title, the background, the change and the verification");
        } else if task.is_hidden() && task.evidence.verified_by.is_none() {
            return refusal("the fix is no longer verified");
        }
        let title = harmless(&gist(&title, 250));
        let text = harmless(&format!(
            "## Background\n\n{background}\n\n## Change\n\n{change}\n\n## Verification\n\n{verification}"
        ));
        if let Some(longest) = channel.manifest.longest_message.filter(|longest| text.len() > longest.get()) {
            return refusal(&format!("its text is longer than {longest} bytes"));
        }
        if !task.lane().may_be_told(&task.taint)
            && (task.is_hidden()
                || !self.may_release(self.task.asker(), &format!("{title}\n\n{text}")).await?)
        {
            return refusal("you have read data that its readers may not see, and nobody released your text");
        }

        let message = Outgoing {
            id: derive_id("out", &[&task.id, KIND, &self.id.to_string()]),
            kind: KIND.into(),
            reply_to: received.trigger.event.reply_to.clone(),
            text,
            maybe_sent: true,
            data: json!({ "branch": branch, "title": title, "draft": draft || task.is_silent() }),
        };
        let Receipt { thread, url } = told!(self.deliver(&channel, message).await?);
        let thread = thread_id(&channel.name, &thread);
        transact!(host, |txn| {
            if txn.get_bytes(&keys::thread(&thread)).await?.is_none() {
                let new = Thread::new(thread.clone(), channel.name.clone(), &received.trigger.event);
                let (title, url, titled_by) = (title.clone(), url.clone(), task.taint.least_trusted);
                txn.put(&keys::thread(&thread), &Thread { title, url, titled_by, ..new });
            }
            tasks::subscribe(txn, &task.id, &thread).await?;
            tasks::subscribe(txn, &task.id, &task.thread).await?;
        });
        let answer = format!("Opened {url}.");
        deeds.push(Deed::OpenedPullRequest { thread, url });
        Ok(Ok(answer))
    }

    async fn deliver(&self, channel: &Arc<Channel>, message: Outgoing) -> Told<Receipt> {
        let mut failures = 0;
        loop {
            let why = match channel.deliver(&self.host, message.clone()).await? {
                Ok(receipt) => match serde_json::from_str(&receipt) {
                    Ok(receipt) => return Ok(Ok(receipt)),
                    Err(error) => format!("the channel's receipt is malformed: {error}"),
                },
                Err(ChannelError::Retry { after_ms, .. }) if failures < MOST_ATTEMPTS => {
                    let pause = after_ms.map_or(backoff(failures, LONGEST_PAUSE), Duration::from_millis);
                    tokio::time::sleep(pause.min(LONGEST_PAUSE)).await;
                    failures += 1;
                    continue;
                }
                Err(error) => error.to_string(),
            };
            return Ok(Err(format!("Not opened: {why}.")));
        }
    }
}
