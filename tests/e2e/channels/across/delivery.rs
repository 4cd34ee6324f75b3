//! Tasks that start on one channel and speak on another.

use crate::{rig::*, scripts::*};
use reeve_standins::{
    github::{Repository, User},
    model::{Reply, Request},
    slack::{self, GENERAL, PARTNERS, Slack},
};
use serde_json::{Value, json};

const PLACES: &str = r#"
[people.lead]
role = "member"
accounts = ["github:7", "slack:U0LEAD"]

[destinations.team]
channel = "slack"
to = "C0GENERAL"
audience = "team"

[destinations.partners]
channel = "slack"
to = "C0PARTNERS"
audience = "public"

[filters.polite]
plugin = "rules"
rules = [{ verdict = "drop", pattern = "rude" }]
"#;

/// A task's steps are the last words of its request: `read`, `recall ID`, or a place to deliver to.
fn obey(request: &Request) -> Reply {
    let words = asked(request).lines().next().unwrap().split_once("do: ").unwrap().1;
    let calls = words.split(", ").map(|word| match word.split_once(' ') {
        Some((_, id)) => ("recall", json!({ "id": id })),
        None if word == "read" => ("read_thread", json!({})),
        None => ("deliver", json!({ "to": word, "text": format!("The figures, for {word}") })),
    });
    calls_then_done(request, &calls.collect::<Vec<_>>())
}

async fn start() -> (Slack, World) {
    let slack = Slack::start(slack::scopes_in(include_str!("../../../../docs/channels/slack.md"))).await;
    let secrets = "token.env = 'SLACK_TOKEN'\nsigning_secret.env = 'SLACK_SECRET'";
    let config = format!("{PLACES}[channels.slack]\nplugin = 'slack'\nurl = '{}'\n{secrets}", slack.url());
    let env = vec![
        ("SLACK_TOKEN".into(), slack::TOKEN.into()),
        ("SLACK_SECRET".into(), slack::SIGNING_SECRET.into()),
    ];
    let world =
        World::start(Setup { config, env, policy: None, ..Setup::default() }, with_worker(obey)).await;
    until("Slack is subscribed", async || {
        slack.subscribe(&format!("{}/hooks/slack", world.url)).await.then_some(())
    })
    .await;
    (slack, world)
}

fn lead() -> User {
    User::new(7, "lead")
}

/// Each as its room and text.
fn figures(slack: &Slack) -> Vec<(String, String)> {
    let field = |post: &Value, name| post[name].as_str().unwrap().to_owned();
    let posts = slack.posted().into_iter().map(|post| (field(&post, "channel"), field(&post, "text")));
    let mut posts: Vec<_> = posts.filter(|(_, text)| text.starts_with("The figures")).collect();
    posts.sort();
    posts
}

async fn done(world: &World, count: usize) {
    let is_done =
        async || world.list("tasks").await.iter().filter(|task| task["state"] == "done").count() == count;
    until("the tasks are done", async || is_done().await.then_some(())).await;
    world.settle().await;
}

#[tokio::test]
async fn a_task_from_github_delivers_in_slack_and_its_requester_is_one_person_in_both() {
    let (slack, world) = start().await;
    world.comment(1, &lead(), "@reeve-bot do: team, slack, nowhere").await;
    done(&world, 1).await;
    let to = |room: &str, place| (room.to_owned(), format!("The figures, for {place}"));
    assert_eq!(figures(&slack), [to(GENERAL, "team"), to(&slack::direct("U0LEAD"), "slack")]);
    assert!(world.posted()[0].1.contains("There is no such place"), "{:?}", world.posted());

    // What went to one person is not for a task that answers the team.
    let direct = world.find("messages", |message| message["text"] == "The figures, for slack").await;
    let asked = slack.say(GENERAL, None, "U0LEAD", &format!("<@U0REEVE> do: recall {}", id(&direct)));
    assert!(slack.emit(&asked).await);
    done(&world, 2).await;
    assert!(world.worker_requests().last().unwrap().text().contains("that you may read"));
    assert!(world.list("tasks").await.iter().all(|task| task["requester"] == "lead"));
}

#[tokio::test]
async fn a_wider_audience_needs_a_yes_and_a_strangers_task_delivers_nowhere() {
    let (slack, world) = start().await;
    world
        .deliver(&world.github.comment(
            &Repository::public(2, "team/site"),
            1,
            &stranger(),
            "@reeve-bot do: team",
        ))
        .await;
    done(&world, 1).await;
    assert!(!world.worker_requests()[0].has_tool("deliver"));

    for (number, answer, expected) in [(2, "deny", 0), (3, "approve", 1)] {
        world.comment(number, &lead(), "@reeve-bot do: partners").await;
        let approval = world.find("approvals", |_| true).await;
        assert_eq!(figures(&slack), []);
        world.comment(number, &lead(), &format!("@reeve-bot {answer} {}", id(&approval))).await;
        done(&world, number as usize).await;
        assert_eq!(figures(&slack).iter().filter(|(room, _)| room == PARTNERS).count(), expected);
    }
}

#[tokio::test]
async fn earlier_messages_pass_the_filters_and_a_strangers_taints_the_task() {
    let (slack, world) = start().await;
    let first = slack.say(GENERAL, None, "U0LEAD", "the deploy is stuck");
    let thread = first["event"]["ts"].as_str();
    slack.say(GENERAL, thread, "U0GUEST", "something rude");
    slack.say(GENERAL, thread, "U0GUEST", "try the blue button");
    assert!(slack.emit(&slack.say(GENERAL, thread, "U0LEAD", "<@U0REEVE> do: read, team")).await);

    let approval = world.find("approvals", |_| true).await;
    assert!(approval["description"].as_str().unwrap().contains("an outsider's text"), "{approval}");
    let read = world.worker_requests().last().unwrap().text();
    assert!(read.contains("the deploy is stuck") && read.contains("U0GUEST (outsider, untrusted)"), "{read}");
    assert!(read.contains("blue button") && !read.contains("rude"), "{read}");
    assert_eq!(figures(&slack), []);
}

#[tokio::test]
async fn a_destination_that_cannot_work_is_refused_at_its_line() {
    let hook =
        "[channels.jobs]\nplugin = 'webhook'\nwebhook_secret.env = 'WEBHOOK_SECRET'\nanswer_in = 'place'\n";
    let place = |channel, audience| {
        format!("[destinations.place]\nchannel = '{channel}'\nto = 'a/b#1'\naudience = '{audience}'\n")
    };
    for (config, words) in [
        (place("slak", "team"), "`slak` is not a configured channel that can post"),
        (hook.to_owned(), "there is no [destinations.place]"),
        (hook.to_owned() + &place("github", "public"), "that destination is public"),
    ] {
        let setup = Setup { config, policy: None, ..Setup::default() };
        let error =
            World::prepare(setup, async |_| Reply::default()).await.try_cli(&["up"]).await.unwrap_err();
        assert!(error.contains(words) && error.contains("reeve.toml:"), "{error}");
    }
}
