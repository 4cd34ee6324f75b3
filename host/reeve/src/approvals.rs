//! Questions that a job puts to a person: a device's, and the host's own before data goes to a wider audience.

use crate::{
    controls::Outcome,
    host::Host,
    jobs::Running,
    keys,
    outbox::{self, Post},
    scheduler::nap_until,
};
use anyhow::Result;
use reeve_core::{
    control::Actor,
    derive_id,
    task::{Mail, Wait},
    text::head,
    thread::Received,
};
use reeve_protocol::{ApprovalKind, Audience, Confirmers, Frozen, Millis, Role, visible};
use reeve_store::{Range, Txn};
use serde::{Deserialize, Serialize};

const RELEASE_LASTS: Millis = 3 * 24 * 3600 * 1000;
const SHOWN_IN_THREAD: usize = 3000;
const RELEASE_SCOPE: &str =
    "\nThis also lets it post on the pull request later, until it reads something new that is private.";

#[derive(Clone, Serialize, Deserialize)]
pub struct Approval {
    pub id: String,
    pub task: String,
    pub kind: ApprovalKind,
    pub description: String,
    pub expires: Millis,
    pub confirmers: Confirmers,
    /// The device that asks, and the action as it froze it. None for the host's own.
    pub device: Option<(String, Frozen)>,
    /// That of the job which waits.
    pub queue: String,
    pub answer: Option<(Actor, bool)>,
}

fn unanswered_key(id: &str) -> String {
    format!("{}/{id}", keys::UNANSWERED_APPROVALS)
}

impl Approval {
    async fn is_open(&self, host: &Host, now: Millis) -> Result<bool> {
        let is_awaited = !host.db.peek::<serde::de::IgnoredAny>(&self.queue, 1).await?.is_empty();
        Ok(self.answer.is_none() && self.expires > now && is_awaited)
    }

    fn notice(&self, may_describe: bool) -> String {
        let Self { id, task, confirmers, .. } = self;
        let mut text = format!("{task} needs approval");
        if may_describe {
            // Indented, so that Markdown shows it as it is.
            let shown = head(&self.description, SHOWN_IN_THREAD);
            text += &shown.lines().fold(":\n".to_owned(), |all, line| all + "\n    " + line);
            if shown.len() < self.description.len() {
                text += &format!("\n\nThat is only its start: `reeve approve {id}` shows all.");
            }
        } else {
            text += &format!(" for something that this thread may not see. `reeve approve {id}` shows it.");
        }
        text + &match self.kind {
            ApprovalKind::Confirm => {
                format!("\n\nAnswer `approve {id}` or `deny {id}`. This is for {confirmers}.")
            }
            ApprovalKind::Countersign => {
                format!("\n\nIt takes a key that the device knows: `reeve approve {id}`.")
            }
        }
    }
}

/// Those that somebody can still answer. Forgets the rest.
pub async fn open(host: &Host) -> Result<Vec<Approval>> {
    let index = Range::below(keys::UNANSWERED_APPROVALS, usize::MAX);
    let (mut txn, mut open) = (host.begin(), Vec::new());
    for approval in crate::records::indexed::<Approval>(&host.db, index, keys::approval).await? {
        if approval.is_open(host, txn.now).await? {
            open.push(approval);
        } else {
            txn.delete(&unanswered_key(&approval.id));
        }
    }
    txn.commit_changes().await?;
    Ok(open)
}

/// Records a person's answer, once, and wakes the job that waits for it.
pub async fn answer(host: &Host, txn: &mut Txn<'_>, id: &str, actor: &Actor, yes: bool) -> Result<Outcome> {
    let Some(mut approval) = txn.get::<Approval>(&keys::approval(id)).await? else {
        return Ok(Err("There is no such approval.".into()));
    };
    if txn.get_bytes(&unanswered_key(id)).await?.is_none() || !approval.is_open(host, txn.now).await? {
        return Ok(Err(format!("{id} has been answered, has expired or is no longer needed.")));
    } else if !approval.confirmers.include(&actor.name, actor.role) {
        return Ok(Err(format!("{id} is for {} to answer.", approval.confirmers)));
    } else if yes && approval.kind == ApprovalKind::Countersign {
        return Ok(Err(format!("{id} takes a key that the device knows: run `reeve approve {id}`.")));
    }
    approval.answer = Some((actor.clone(), yes));
    txn.put(&keys::approval(id), &approval);
    txn.delete(&unanswered_key(id));
    txn.wake(&approval.queue);
    Ok(Ok(format!("{} {id}.", if yes { "Approved" } else { "Denied" })))
}

impl Running {
    /// Asks in the thread of `trigger`, unless this job did before a restart. The task gives up its slot.
    pub async fn ask(&self, approval: &Approval, trigger: &str, may_describe: bool) -> Result<()> {
        let blocked = Mail::Blocked { job: self.id, on: Some(Wait::Approval { id: approval.id.clone() }) };
        transact!(self.host, |txn| {
            txn.push(&keys::task_inbox(&self.task.id), &blocked);
            if txn.get_bytes(&keys::approval(&approval.id)).await?.is_none() {
                txn.put(&keys::approval(&approval.id), approval);
                txn.put(&unanswered_key(&approval.id), &approval.id);
                let received: Received = txn.require(&keys::trigger(trigger)).await?;
                let text = approval.notice(may_describe);
                if may_describe
                    && approval.kind == ApprovalKind::Confirm
                    && approval.description.len() <= SHOWN_IN_THREAD
                {
                    outbox::ask(&self.host, txn, &received, &text, &approval.id).await?;
                } else {
                    outbox::post(&self.host, txn, &received, Post::notice(&text)).await?;
                }
            }
        });
        Ok(())
    }

    /// None if the approval expires first.
    pub async fn hear_answer(&self, id: &str) -> Result<Option<(Actor, bool)>> {
        let mut bell = self.bell.clone();
        loop {
            bell.mark_unchanged();
            let approval: Approval = self.host.begin().require(&keys::approval(id)).await?;
            if approval.answer.is_some() || approval.expires <= crate::host::now() {
                return Ok(approval.answer);
            }
            let _ = tokio::time::timeout(nap_until(approval.expires), bell.changed()).await;
        }
    }

    pub async fn stop_asking(&self, id: &str) -> Result<()> {
        transact!(self.host, |txn| {
            txn.delete(&unanswered_key(id));
            txn.push(&keys::task_inbox(&self.task.id), &Mail::Blocked { job: self.id, on: None });
        });
        Ok(())
    }

    /// Whether a person lets `text`, which the task wrote, answer a thread whose readers may not see its sources.
    pub async fn may_release(&self, to: &Received, text: &str) -> Result<bool> {
        let (task, audience) = (&self.task, &to.trigger.event.audience);
        if task.follows_elsewhere(&to.thread) {
            return self.may_release_to_repository(&to.trigger.event.group, audience, text).await;
        }
        let trigger = if audience == task.audience() { to.id() } else { task.asker() };
        self.may_release_in(&format!("a thread whose audience is {audience}"), trigger, text).await
    }

    /// Whether `text` may go to the task's repository. A person's yes lasts until the task's next private read.
    pub async fn may_release_to_repository(
        &self,
        name: &str,
        audience: &Audience,
        text: &str,
    ) -> Result<bool> {
        let (task, audience) = (&self.task, self.task.privacy.repository_audience(audience));
        if task.may_write_in_repository(audience) {
            return Ok(true);
        }
        let lasts = task.privacy.can_release(audience);
        let scope = if lasts { RELEASE_SCOPE } else { "" };
        let place = format!("{}, whose audience is {audience}", visible(name));
        let released = !task.is_hidden() && self.ask_for_release(&place, task.asker(), text, scope).await?;
        if released && lasts {
            self.tell(&Mail::Released { reads: task.privacy.reads }).await?;
        }
        Ok(released)
    }

    pub async fn may_release_in(&self, place: &str, trigger: &str, text: &str) -> Result<bool> {
        self.ask_for_release(place, trigger, text, "").await
    }

    async fn ask_for_release(&self, place: &str, trigger: &str, text: &str, scope: &str) -> Result<bool> {
        let task = &self.task;
        let strangers =
            if task.taint.least_trusted == Role::Outsider { " It has read an outsider's text." } else { "" };
        let sources: Vec<String> = task.taint.sources.iter().map(ToString::to_string).collect();
        let quoted: String = text.lines().map(|line| format!("\n  | {}", visible(line))).collect();
        let is_members = task.mandate.role >= Role::Member;
        let approval = Approval {
            id: derive_id("apr", &[&task.id, &self.id.to_string()]),
            task: task.id.clone(),
            kind: ApprovalKind::Confirm,
            description: format!(
                "Post this in {place}:{quoted}\nThe task has read data meant for: {}.{strangers}{scope}",
                sources.join(", ")
            ),
            expires: crate::host::now() + RELEASE_LASTS,
            confirmers: Confirmers {
                people: is_members.then(|| task.mandate.requester.clone()).into_iter().collect(),
                role: Some(if is_members { Role::Owner } else { Role::Member }),
            },
            device: None,
            queue: self.queue.clone(),
            answer: None,
        };
        self.ask(&approval, trigger, task.lane().may_be_told(&task.taint)).await?;
        let answer = self.hear_answer(&approval.id).await?;
        self.stop_asking(&approval.id).await?;
        Ok(answer.is_some_and(|(_, yes)| yes))
    }
}
