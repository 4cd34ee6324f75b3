//! Posts one review with comments on lines, at most once.

use super::diff;
use super::remarks::{Place, Remark, place};
use crate::address::{Address, read, repository_path};
use crate::delivery::{Marker, page_of};
use crate::payload::{Comment, Issue, Review, or_empty, or_ghost, paragraphs};
use crate::{api::Api, reviews::Verdict};
use reeve_sdk::channel::{Failure, Message};
use serde::Deserialize;
use serde_json::{Value, json};

const MOST_COMMENTS: usize = 50;
/// GitHub's limit on one body, which must be able to hold all the comments.
const MOST_CHARS: usize = 65_536;

#[derive(Deserialize)]
struct Request {
    commit: String,
    #[serde(default)]
    comments: Vec<Remark>,
}

struct Draft<'a> {
    api: &'a Api,
    message: &'a Message,
    request: Request,
    /// That of the pull request's reviews in the API.
    path: String,
}

pub fn review(api: &Api, message: &Message) -> Result<String, Failure> {
    let Address { repository, number, .. } = read("address", &message.reply_to)?;
    let number = number.ok_or(Failure::Refused("this thread is not a pull request".into()))?;
    let repository = repository_path(&repository)?;
    let path = format!("{repository}/pulls/{number}/reviews");
    let draft = Draft { api, message, request: Request::read(message)?, path };

    let mut ours: Vec<Review> = api.list(&draft.path)?;
    ours.retain(|review| or_ghost(&review.user).is(Some(&api.account)));
    let mut earlier = Vec::new();
    for review in &ours {
        let Some(marker) = Marker::of(or_empty(&review.body)) else { continue };
        let places = marker.notes.iter().map(|word| Place::parse(word));
        if marker.is_of(message) {
            return Ok(draft.receipt(review.html_url.as_deref(), &places.collect::<Vec<_>>()));
        }
        earlier.extend(places);
    }

    let Request { commit, comments } = &draft.request;
    let pull: Issue = api.get(&format!("{repository}/pulls/{number}"))?;
    let files = comments.iter().map(|remark| remark.path.as_str()).collect();
    let places = place(comments, &diff::read(api, &repository, &pull, commit, &files)?, earlier);
    if message.text.trim().is_empty() && places.iter().all(|place| *place == Place::Repeated) {
        return Ok(draft.receipt(None, &places));
    }
    let all_in_summary: Vec<Place> = places.iter().map(Place::moved_to_summary).collect();
    if draft.summary(&all_in_summary).chars().count() > MOST_CHARS {
        let limit = format!("a review and its comments have at most {MOST_CHARS} characters together");
        return Err(Failure::Refused(limit));
    }
    draft.discard_unfinished(&ours)?;
    match draft.post(&places, Some(commit)) {
        // GitHub refuses the whole review for one line that it cannot place, or a commit that was forced away.
        Err(Failure::Refused(_)) if !api.account.is_on_gitea => draft.post(&all_in_summary, None),
        posted => posted,
    }
}

impl Request {
    fn read(message: &Message) -> Result<Self, Failure> {
        let mut request: Self = read("data", &message.data)?;
        for remark in &mut request.comments {
            remark.path = remark.path.trim_start_matches("./").into();
        }
        let fault = if request.comments.len() > MOST_COMMENTS {
            format!("a review has at most {MOST_COMMENTS} comments")
        } else if let Some(empty) = request.comments.iter().find(|remark| remark.text.trim().is_empty()) {
            format!("the comment on line {} of {} is empty", empty.line, empty.path)
        } else if request.comments.is_empty() && message.text.trim().is_empty() {
            "the review is empty".into()
        } else if request.commit.is_empty() || !request.commit.chars().all(|c| c.is_ascii_hexdigit()) {
            "`commit` is not the id of a commit".into()
        } else {
            return Ok(request);
        };
        Err(Failure::Refused(fault))
    }
}

impl Draft<'_> {
    /// Gitea adds comments one by one. If it fails part way they stay pending, and would join the next review.
    fn discard_unfinished(&self, ours: &[Review]) -> Result<(), Failure> {
        let pending =
            ours.iter().filter(|review| self.api.account.is_on_gitea && Verdict::is_pending(review));
        for id in pending.filter_map(|review| review.id) {
            let comments: Vec<Comment> = self.api.list(&format!("{}/{id}/comments", self.path))?;
            if comments.iter().all(|comment| Marker::of(&comment.body).is_some()) {
                self.api.delete(&format!("{}/{id}", self.path))?;
            }
        }
        Ok(())
    }

    fn post(&self, places: &[Place], commit: Option<&str>) -> Result<String, Failure> {
        let comment = |Remark { path, line, text }: &Remark| {
            let body = Marker::new(self.message).before(text);
            match self.api.account.is_on_gitea {
                true => json!({ "path": path, "new_position": line, "body": body }),
                false => json!({ "path": path, "line": line, "side": "RIGHT", "body": body }),
            }
        };
        let comments: Vec<Value> =
            self.remarks(places, |place| matches!(place, Place::OnLine { .. })).map(comment).collect();
        let mut review = json!({ "event": "COMMENT", "body": self.summary(places), "comments": comments });
        if let Some(commit) = commit {
            review["commit_id"] = commit.into();
        }
        Ok(self.receipt(Some(&page_of(&self.api.post(&self.path, &review)?)), places))
    }

    fn summary(&self, places: &[Place]) -> String {
        let commit: String = self.request.commit.chars().take(10).collect();
        let mut text = self.message.text.trim().to_owned();
        for remark in self.remarks(places, |place| matches!(place, Place::InSummary { .. })) {
            let path = remark.path.replace(|c: char| c == '`' || c.is_control(), "?");
            let heading = format!("**`{path}`, line {}** at {commit}:", remark.line);
            text = paragraphs(&[&text, &heading, remark.text.trim()]);
        }
        Marker { notes: places.iter().map(Place::word).collect(), ..Marker::new(self.message) }.before(&text)
    }

    fn receipt(&self, url: Option<&str>, places: &[Place]) -> String {
        let listed = |wanted: fn(&Place) -> bool| -> Vec<Value> {
            self.remarks(places, wanted).map(|it| json!({ "path": it.path, "line": it.line })).collect()
        };
        let receipt = json!({
            "url": url,
            "on_lines": listed(|place| matches!(place, Place::OnLine { .. })).len(),
            "in_summary": listed(|place| matches!(place, Place::InSummary { .. })),
            "repeated": listed(|place| *place == Place::Repeated),
        });
        receipt.to_string()
    }

    fn remarks(&self, places: &[Place], wanted: fn(&Place) -> bool) -> impl Iterator<Item = &Remark> {
        self.request.comments.iter().zip(places).filter(move |(_, place)| wanted(place)).map(|(it, _)| it)
    }
}
