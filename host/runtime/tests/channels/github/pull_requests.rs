//! What the host learns of repositories and pull requests, and how it opens one from elsewhere.

use super::rig::{Rig, TOKEN, app, member, proposal, stranger};
use crate::host::{outgoing, post, reply};
use reeve_runtime::{ChannelError, Outgoing};
use reeve_standins::github::{Proposal, Repository, Webhook};
use serde_json::{Value, json};

const DETAILS: &str = "pull-request-details";

fn with_no_thread(kind: &str, data: Value) -> Outgoing {
    Outgoing { kind: kind.into(), data, ..post("out_1", "", "Why") }
}

fn id(comment: &Webhook) -> u64 {
    comment.body["comment"]["id"].as_u64().unwrap()
}

#[tokio::test]
async fn events_name_their_repository_and_pull_request_by_either_route() {
    let mut rig = Rig::polling(&[]).await;
    // As the state of a version that stored no clone URL.
    rig.state["polling"]["repositories"]["team/app"]["repository"]
        .as_object_mut()
        .unwrap()
        .remove("clone_url");
    let opened = rig.github.open_pull_request(&app(), 7, &member(), proposal('a', &[]));
    let (comment, on_issue) = (rig.github.comment(&app(), 7, &member(), "Well?"), rig.said(1, "Hello").await);
    let short = json!({ "number": 7, "reference": "refs/pull/7/head" });
    let whole =
        json!({ "number": 7, "reference": "refs/pull/7/head", "head": "a".repeat(40), "base": "release" });
    let mut events = vec![on_issue, rig.event(&opened).await, rig.event(&comment).await];
    events.extend(rig.poll().await.unwrap().events);
    let pulls: Vec<&Value> = events.iter().map(|event| &event.data["pull_request"]).collect();
    assert_eq!(pulls, [&Value::Null, &whole, &short, &Value::Null, &whole, &short]);
    for event in events {
        assert_eq!(event.data["repository"], json!({ "name": "team/app", "url": app().clone_url }));
    }
}

#[tokio::test]
async fn details_have_the_head_the_base_and_only_the_open_threads() {
    let rig = Rig::started().await;
    let event = rig.event(&rig.github.open_pull_request(&app(), 7, &member(), proposal('a', &[]))).await;
    let open = rig.github.review_comment(&app(), 7, &stranger(), "Why?", None);
    // More than GraphQL gives in one page.
    for _ in 0..110 {
        rig.github.resolve_thread(id(&rig.github.review_comment(&app(), 7, &member(), "Settled", None)));
    }
    rig.deliver(reply("out_1", &rig.event(&open).await, "Because.")).await.unwrap();

    let mut details = rig.ask(outgoing(DETAILS, "out_2", &event, "")).await;
    for comment in details["threads"][0]["comments"].as_array_mut().unwrap() {
        assert!(comment.as_object_mut().unwrap().remove("time").unwrap().as_str().unwrap().ends_with('Z'));
    }
    let comments = json!([
        { "author": { "id": "2", "name": "stranger", "human": true, "own": false }, "text": "Why?" },
        { "author": { "id": "9000", "name": "reeve-bot", "human": false, "own": true }, "text": "Because." },
    ]);
    let expected = json!({
        "thread": event.thread, "reply_to": details["reply_to"], "audience": "team",
        "number": 7, "url": event.data["url"], "title": "Round totals", "description": "As agreed.",
        "author": { "id": "1", "name": "member", "human": true, "own": false }, "state": "open",
        "reference": "refs/pull/7/head", "branch": "rounding", "head": "a".repeat(40), "base": "release",
        "threads": [{ "path": "src/lib.rs", "line": 1, "diff": "@@ -1 +1 @@\n-old\n+new", "comments": comments }],
        "notes": [],
    });
    assert_eq!(details, expected);

    rig.github.close_pull_request(&app(), 7, &member(), true);
    let named = rig.ask(with_no_thread(DETAILS, json!({ "repository": "team/app", "number": 7 }))).await;
    assert_eq!((&named["state"], &named["thread"]), (&json!("merged"), &json!(event.thread)));
    assert_eq!(rig.ask(outgoing(DETAILS, "out_3", &rig.said(1, "Hello").await, "")).await, Value::Null);
}

#[tokio::test]
async fn a_forks_branch_is_never_taken_for_the_teams() {
    let rig = Rig::started().await;
    let fork = Proposal { is_fork: true, branch: "reeve/fix".into(), ..proposal('a', &[]) };
    let event = rig.event(&rig.github.open_pull_request(&app(), 7, &stranger(), fork)).await;
    assert_eq!(rig.ask(outgoing(DETAILS, "out_1", &event, "")).await["branch"], Value::Null);
    let data = json!({ "branch": "reeve/fix", "title": "Fix" });
    assert_eq!(
        rig.ask(Outgoing { data, ..outgoing("pull-request", "out_2", &event, "Why") }).await["thread"],
        "70#8"
    );
}

#[tokio::test]
async fn details_say_what_they_leave_out_or_cannot_know() {
    let rig = Rig::started().await;
    let event = rig.event(&rig.github.open_pull_request(&app(), 7, &member(), proposal('a', &[]))).await;
    let firsts: Vec<u64> = (0..52)
        .map(|at| id(&rig.github.review_comment(&app(), 7, &member(), &format!("Thread {at}"), None)))
        .collect();
    for at in 0..12 {
        rig.github.review_comment(
            &app(),
            7,
            &member(),
            &format!("{at}{}", "汉".repeat(5000)),
            Some(firsts[2]),
        );
    }
    rig.github.break_paths("graphql", Some(403));
    let details = rig.ask(outgoing(DETAILS, "out_1", &event, "")).await;
    let (threads, notes) = (details["threads"].as_array().unwrap(), details["notes"].to_string());
    let texts: Vec<_> =
        threads[0]["comments"].as_array().unwrap().iter().map(|it| it["text"].as_str().unwrap()).collect();
    assert_eq!((threads.len(), texts.len(), texts[0]), (50, 10, "Thread 2"));
    assert_eq!(texts[1], format!("3{} [The rest is left out.]", "汉".repeat(3999)));
    for words in ["may be resolved already", "newest 50 of 52", "thread of 13 comments"] {
        assert!(notes.contains(words), "{notes}");
    }
    rig.github.break_paths("graphql", Some(502));
    assert!(matches!(
        rig.deliver(outgoing(DETAILS, "out_1", &event, "")).await,
        Err(ChannelError::Retry { .. })
    ));
}

#[tokio::test]
async fn only_a_served_repository_is_found_by_its_clone_url() {
    let (site, foreign) = (Repository::public(71, "team/site"), Repository::public(72, "other/app"));
    let (listing, open) = (Rig::polling(&[]).await, Rig::new(TOKEN, json!({})).await);
    for rig in [&listing, &open] {
        for repository in [app(), site.clone(), Repository { is_writable: false, ..foreign.clone() }] {
            rig.github.create_repository(&repository);
        }
    }
    let find =
        async |rig: &Rig, url: &str| rig.ask(with_no_thread("repository", json!({ "url": url }))).await;
    for rig in [&listing, &open] {
        for url in [
            "https://github.example/team/app.git",
            "https://me@GitHub.example:443/Team/App/",
            "git@github.example:team/app.git",
        ] {
            assert_eq!(find(rig, url).await, json!({ "name": "team/app", "audience": "team" }), "{url}");
        }
        for url in [
            "https://gitlab.example/team/app.git",
            "https://github.example:8443/team/app.git",
            "https://github.example/mirror/team/app.git",
            "https://github.example/team/absent.git",
            "https://github.example/../user",
            &foreign.clone_url,
            "/srv/app",
        ] {
            assert_eq!(find(rig, url).await, Value::Null, "{url}");
        }
    }
    assert_eq!(find(&listing, &site.clone_url).await, Value::Null);
    assert_eq!(find(&open, &site.clone_url).await, json!({ "name": "team/site", "audience": "public" }));
    for kind in ["pull-request", DETAILS] {
        let data = json!({ "repository": "team/site", "number": 1, "branch": "fix", "title": "Fix" });
        let refusal = listing.deliver(with_no_thread(kind, data)).await.unwrap_err().to_string();
        assert!(refusal.contains("does not serve"), "{refusal}");
    }
}

#[tokio::test]
async fn a_pull_request_opens_with_no_thread_against_any_base_and_can_be_answered() {
    let rig = Rig::polling(&[]).await;
    let data = json!({ "repository": "team/app", "base": "release", "branch": "reeve/fix", "title": "Fix" });
    let receipt = rig.ask(with_no_thread("pull-request", data)).await;
    assert_eq!(rig.github.pull_requests()[0].base, "release");
    assert_eq!((&receipt["audience"], &receipt["base"]), (&json!("team"), &json!("release")));
    let answer =
        Outgoing { kind: "reply".into(), reply_to: receipt["reply_to"].clone(), ..post("out_2", "", "Done") };
    rig.deliver(answer).await.unwrap();
    assert_eq!(rig.github.posted()[0].number, rig.github.pull_requests()[0].number);
}

#[tokio::test]
async fn an_app_serves_the_repositories_that_it_is_installed_on() {
    let mut rig = Rig::new("ghs_dummy", json!({ "app_id": 41, "installation_id": 42 })).await;
    rig.github.accept_installation_token("ghs_dummy");
    rig.state = json!({ "version": 1, "account": { "id": 9001, "login": "reeve-app" } });
    let foreign = Repository { is_writable: false, ..Repository::public(72, "other/app") };
    for (repository, name) in [(app(), json!("team/app")), (foreign, Value::Null)] {
        rig.github.create_repository(&repository);
        assert_eq!(
            rig.ask(with_no_thread("repository", json!({ "url": repository.clone_url }))).await["name"],
            name
        );
    }
}

#[tokio::test]
async fn an_enterprise_server_is_asked_which_threads_are_resolved() {
    let rig = Rig::below("/api/v3", TOKEN, json!({})).await;
    let comment = rig.github.review_comment(&app(), 7, &member(), "Settled", None);
    rig.github.resolve_thread(id(&comment));
    let details = rig.ask(outgoing(DETAILS, "out_1", &rig.event(&comment).await, "")).await;
    assert_eq!((&details["threads"], &details["notes"]), (&json!([]), &json!([])));
}
