//! Events on an issue or a pull request: its opening and closing, comments, reviews and edits.

use crate::mentions::mentions;
use crate::payload::{
    Change, Comment, Issue, Payload, Repository, Text, User, or_empty, or_ghost, paragraphs,
};
use crate::webhook::{NoEvent, need};
use crate::{Account, Address, thread};
use reeve_sdk::Event;
use serde_json::{Value, json};

pub struct Conversation<'a> {
    pub payload: &'a Payload<'a>,
    pub repository: &'a Repository<'a>,
    pub issue: &'a Issue<'a>,
    pub sender: &'a User<'a>,
    pub account: Option<&'a Account>,
}

/// What differs between events of one conversation.
struct Happening<'a> {
    kind: &'static str,
    /// Unique within the thread.
    key: String,
    author: &'a User<'a>,
    text: String,
    time: &'a str,
    addressed: bool,
}

impl<'a> Conversation<'a> {
    pub fn of_issue(&self, action: &str) -> Result<Event, NoEvent> {
        let Self { payload, issue, .. } = *self;
        let (title, body) = (or_empty(&issue.title), or_empty(&issue.body));
        let happening = match action {
            "opened" => Happening {
                kind: "message",
                key: "opened".into(),
                author: or_ghost(&issue.user),
                text: paragraphs(&[title, body]),
                time: or_empty(&issue.created_at),
                addressed: self.is_mentioned(&[title, body]),
            },
            "edited" => {
                let changes = payload.changes.as_ref();
                let before = [
                    earlier(changes.and_then(|changes| changes.title.as_ref()), title),
                    earlier(changes.and_then(|changes| changes.body.as_ref()), body),
                ];
                self.edit("opened", &before, &[title, body], &issue.updated_at)?
            }
            "assigned" => self.request("assigned", &payload.assignee, "Assigned this to you.")?,
            "review_requested" => {
                self.request("review-requested", &payload.requested_reviewer, "Asked you to review this.")?
            }
            "reopened" => self.act("reopened", "Reopened this."),
            _ if issue.merged == Some(true) => self.act("merged", "Merged this."),
            _ => self.act("closed", "Closed this."),
        };
        let is_opening = matches!(action, "opened" | "edited");
        Ok(self.event(happening, None, if is_opening { json!({}) } else { self.opening() }))
    }

    pub fn of_comment(&self, kind: &str, action: &str, comment: &'a Comment<'a>) -> Result<Event, NoEvent> {
        let (key, author) = (format!("{kind}/{}", comment.id), or_ghost(&comment.user));
        let (body, mut data) = (or_empty(&comment.body), self.opening());
        let happening = match action {
            "edited" => {
                let change = self.payload.changes.as_ref().and_then(|changes| changes.body.as_ref());
                // A review has no time of its own for an edit.
                let time =
                    if comment.updated_at.is_some() { &comment.updated_at } else { &self.issue.updated_at };
                self.edit(&key, &[earlier(change, body)], &[body], time)?
            }
            "submitted" => {
                let state = or_empty(&comment.state);
                data["approved"] = (state == "approved").into();
                let verdict = match state {
                    "approved" => "Approved this.",
                    "changes_requested" => "Requested changes.",
                    _ if body.is_empty() => "Reviewed this.",
                    _ => "",
                };
                let (text, time) = (paragraphs(&[verdict, body]), or_empty(&comment.submitted_at));
                Happening { kind: "review", key, author, text, time, addressed: self.is_mentioned(&[body]) }
            }
            _ => {
                let (text, time) =
                    (need(&comment.body, "comment.body")?.to_string(), or_empty(&comment.created_at));
                Happening { kind: "message", key, author, text, time, addressed: self.is_mentioned(&[body]) }
            }
        };
        if kind != "pull_request_review_comment" {
            return Ok(self.event(happening, None, data));
        }
        data["path"] = json!(comment.path);
        data["line"] = json!(comment.line);
        data["diff"] = json!(comment.diff_hunk);
        Ok(self.event(happening, Some(comment.in_reply_to_id.unwrap_or(comment.id)), data))
    }

    /// The author is the editor: whoever may edit a member's comment must not speak as that member.
    fn edit(
        &self,
        of: &str,
        before: &[&str],
        after: &[&str],
        time: &'a Option<Text>,
    ) -> Result<Happening<'a>, NoEvent> {
        if !self.sender.is_human() {
            return Err(NoEvent::Skipped("no person made the edit"));
        }
        if before
            .iter()
            .zip(after)
            .all(|(before, after)| before.trim_end().lines().eq(after.trim_end().lines()))
        {
            return Err(NoEvent::Skipped("the text did not change"));
        }
        let (text, time) = (paragraphs(after), or_empty(time));
        Ok(Happening {
            kind: "edit",
            key: format!("{of}/edit/{time}/{:x}", fingerprint(&text)),
            author: self.sender,
            text,
            time,
            addressed: self.is_mentioned(after) && !self.is_mentioned(before),
        })
    }

    fn request(&self, kind: &'static str, of: &Option<User>, text: &str) -> Result<Happening<'a>, NoEvent> {
        if !of.as_ref().is_some_and(|user| user.is(self.account)) {
            return Err(NoEvent::Skipped("it is for somebody else"));
        }
        Ok(Happening { addressed: true, ..self.act(kind, text) })
    }

    /// The issue's own words stay out of the text, since the sender did not write them.
    fn act(&self, kind: &'static str, text: &str) -> Happening<'a> {
        let time = or_empty(&self.issue.updated_at);
        Happening {
            kind,
            key: format!("{kind}/{time}"),
            author: self.sender,
            text: text.into(),
            time,
            addressed: false,
        }
    }

    fn is_mentioned(&self, texts: &[&str]) -> bool {
        self.account.is_some_and(|account| texts.iter().any(|text| mentions(text, &account.login)))
    }

    fn opening(&self) -> Value {
        let author = or_ghost(&self.issue.user);
        let text = paragraphs(&[or_empty(&self.issue.title), or_empty(&self.issue.body)]);
        json!({ "opening": { "author": author.id.to_string(), "name": author.login, "text": text } })
    }

    fn event(&self, happening: Happening, review_thread: Option<u64>, mut data: Value) -> Event {
        let Happening { kind, key, author, text, time, addressed } = happening;
        let thread = thread(self.repository.id, self.issue.number);
        // From the start of the day, since an answer can come within the same second.
        let day = time.strip_suffix('Z').and_then(|time| time.split_once('T'));
        let since = day.map(|(day, _)| format!("{day}T00:00:00Z"));
        let address = Address { review_thread, since, ..self.repository.address(Some(self.issue.number)) };
        data["title"] = or_empty(&self.issue.title).into();
        data["url"] = or_empty(&self.issue.html_url).into();
        Event {
            key: format!("{thread}/{key}"),
            kind: kind.into(),
            thread,
            group: self.repository.full_name.to_string(),
            audience: self.repository.audience(),
            author: author.author(self.account),
            text,
            time: time.into(),
            addressed,
            reply_to: json!(address).to_string(),
            data: data.to_string(),
        }
    }
}

fn earlier<'a>(change: Option<&'a Change>, now: &'a str) -> &'a str {
    change.map_or(now, |change| or_empty(&change.from))
}

/// Tells apart two edits made within one second. FNV-1a: unlike the standard hasher, it never changes.
fn fingerprint(text: &str) -> u64 {
    text.bytes()
        .fold(0xcbf2_9ce4_8422_2325, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3))
}
