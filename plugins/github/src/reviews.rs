//! A pull request's reviews and their comments, as the API gives them.

use crate::conversation::{Conversation, Happening};
use crate::payload::{Comment, Review, or_empty};
use crate::{api::Api, timeline::Moment};
use jiff::Timestamp;
use reeve_sdk::channel::Failure;
use std::collections::BTreeMap;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    Approved,
    ChangesRequested,
    Commented,
}

/// Only what has been submitted.
#[derive(Default)]
pub struct Reviews {
    reviews: Vec<Review>,
    pub comments: Vec<Comment>,
}

impl Verdict {
    /// None for a draft, a request or a dismissed review.
    pub fn of(review: &Review) -> Option<Self> {
        match or_empty(&review.state).to_ascii_lowercase().trim_start_matches("pull_request_review_") {
            "approved" => Some(Self::Approved),
            "changes_requested" | "request_changes" | "rejected" => Some(Self::ChangesRequested),
            "commented" | "comment" => Some(Self::Commented),
            _ => None,
        }
    }

    pub fn is_pending(review: &Review) -> bool {
        or_empty(&review.state).eq_ignore_ascii_case("pending")
    }
}

impl Reviews {
    /// `repository` is its path in the API. Gitea dates a review from its draft, so its `timeline` corrects that.
    pub fn read(api: &Api, repository: &str, number: u64, timeline: &[Moment]) -> Result<Self, Failure> {
        let pull = format!("{repository}/pulls/{number}");
        let mut reviews: Vec<Review> = api.list(&format!("{pull}/reviews"))?;
        reviews.retain(|review| Verdict::of(review).is_some());
        let mut comments = Vec::new();
        if api.account.is_on_gitea {
            for review in &mut reviews {
                let submission = timeline.iter().find(|moment| moment.submits(review.id));
                review.submitted_at = submission.map(|moment| moment.created_at).or(review.submitted_at);
                if let (Some(id), 1..) = (review.id, review.comments_count) {
                    comments.extend(api.list(&format!("{pull}/reviews/{id}/comments"))?);
                }
            }
        } else {
            comments = api.list(&format!("{pull}/comments"))?;
        }
        Ok(Self { reviews, comments })
    }

    pub fn has_text(&self, id: Option<u64>) -> bool {
        self.reviews.iter().any(|review| review.id == id && !or_empty(&review.body).is_empty())
    }

    /// A comment written in a draft is published with its review. It comes before the review, since a task
    /// answers the first of what arrives together, and that should be on the line.
    pub fn happenings<'a>(&'a self, conversation: &Conversation<'a>) -> impl Iterator<Item = Happening<'a>> {
        let submitted: BTreeMap<Option<u64>, Option<Timestamp>> =
            self.reviews.iter().map(|review| (review.id, review.submitted_at)).collect();
        let comments = self.comments.iter().map(move |comment| {
            let submitted = submitted.get(&comment.pull_request_review_id).copied().flatten();
            conversation.found(comment, comment.created_at.max(submitted))
        });
        comments.chain(self.reviews.iter().map(|review| conversation.found_review(review)))
    }
}
