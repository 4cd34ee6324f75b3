//! A host whose channel is a service, set up as its page says. The calendar's tests use it too.

use crate::{rig::*, scripts::*};
use reeve_standins::model::{Reply, Request};
use serde_json::json;

/// The page's first block of code in this language that holds these words.
pub fn block<'a>(page: &'a str, language: &str, words: &str) -> &'a str {
    let mut blocks = page.split("```").filter_map(|block| block.strip_prefix(language));
    blocks.find(|block| block.contains(words)).unwrap()
}

/// With this world's person and destination, and the rule's name that its Router gives.
pub fn first_steps(page: &str, rule: &str) -> String {
    let replacements = [
        ("\"lead\"", "\"member\""),
        ("\"slack\"", "\"github\""),
        ("C0123456789", "team/app#7"),
        (rule, "services"),
    ];
    replacements.iter().fold(block(page, "toml", rule).into(), |config, (old, new)| config.replace(old, new))
}

fn script(request: Request) -> Reply {
    if !is_router(&request) {
        return report("done", &format!("Looked into: {}", asked(&request).lines().next().unwrap()));
    }
    request.cards().into_iter().fold(Reply::default(), |reply, card| match card.is_report() {
        true => reply.and_call("relay", json!({ "trigger": card.trigger })),
        false => {
            let quote = card.text.lines().next();
            let call =
                json!({ "trigger": card.trigger, "title": "A title", "rule": "services", "quote": quote });
            reply.and_call("delegate", call)
        }
    })
}

async fn prepared(config: &str, env: &[(&str, &str)]) -> World {
    warm_cache().await;
    let env = env.iter().map(|&(name, value)| (name.into(), value.into())).collect();
    let setup = Setup { config: config.into(), policy: None, env, ..Setup::default() };
    World::prepare(setup, async |request| script(request)).await
}

pub async fn world(config: &str, env: &[(&str, &str)]) -> World {
    let mut world = prepared(config, env).await;
    // The issue that answers go to.
    world.github.comment(&repo(), 7, &member(), "Reports go here.");
    world.up().await;
    world
}

/// Why the host does not start.
pub async fn refusal(config: &str, env: &[(&str, &str)]) -> String {
    prepared(config, env).await.try_cli(&["up"]).await.unwrap_err()
}

pub async fn assert_answered_for_the_member(world: &World, about: &str) {
    let message = world.find("messages", |it| it["text"].as_str().unwrap().contains(about)).await;
    world.settle().await;
    let posted = world.posted();
    let answers = posted.iter().filter(|(number, text)| *number == 7 && text.contains(about));
    assert_eq!(answers.count(), 1, "{posted:?} for {:?} after {message}", world.list("messages").await);
    assert!(world.list("tasks").await.iter().all(|task| task["requester"] == "member"));
}
