//! A thread's latest messages, for a task that asks for them.

use crate::address::{Address, read, repository_path};
use crate::payload::{Comment, Issue, Repository};
use crate::{api::Api, conversation::Conversation, delivery::without_marker, reviews::Reviews};
use reeve_sdk::channel::{Failure, Message};
use serde_json::{Value, json};

const MOST_MESSAGES: usize = 50;

pub fn of_thread(api: &Api, message: &Message) -> Result<String, Failure> {
    let address: Address = read("address", &message.reply_to)?;
    let path = repository_path(&address.repository)?;
    let Some(number) = address.number else { return Ok("[]".into()) };
    let repository: Repository = api.get(&path)?;
    let issue: Issue = api.get(&format!("{path}/issues/{number}"))?;
    let comments: Vec<Comment> = api.list(&format!("{path}/issues/{number}/comments"))?;
    let reviews =
        issue.pull_request.map(|_| Reviews::read(api, &path, number, &[])).transpose()?.unwrap_or_default();

    let conversation = Conversation { repository: &repository, issue: &issue, account: Some(&api.account) };
    let mut happenings = vec![conversation.opened()];
    happenings.extend(comments.iter().map(|comment| conversation.commented(comment)));
    happenings.extend(reviews.happenings(&conversation));
    happenings.sort_by_key(|happening| happening.time);
    let earlier = happenings.len().saturating_sub(MOST_MESSAGES);
    let messages = happenings.into_iter().skip(earlier).map(|happening| {
        let (author, event) = (happening.author, conversation.event(happening));
        let text = if event.author.own { without_marker(&event.text) } else { &event.text };
        json!({ "author": author.json(&api.account), "text": text, "time": event.time })
    });
    Ok(messages.collect::<Value>().to_string())
}
