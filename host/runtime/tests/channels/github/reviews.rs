//! Reviews with comments on lines.

use super::rig::{Rig, app, member, proposal, stranger};
use crate::host::{again, outgoing};
use reeve_core::event::Event;
use reeve_runtime::{ChannelError, Outgoing};
use reeve_standins::github::Fault;
use serde_json::{Value, json};

const PATCH: &str =
    "@@ -10,3 +10,4 @@ fn total() {\n let a = 1;\n-let b = 1;\n+let b = 2;\n+let c = 3;\n done();";

async fn push(rig: &Rig, digit: char, patches: &[(&str, &str)]) -> Event {
    rig.github.open_pull_request(&app(), 7, &member(), proposal(digit, patches));
    rig.said(7, "Please review").await
}

fn review(id: &str, on: &Event, digit: char, comments: &[(&str, u64, &str)]) -> Outgoing {
    let comments: Value = comments
        .iter()
        .map(|(path, line, text)| json!({ "path": path, "line": line, "text": text }))
        .collect();
    let data = json!({ "commit": digit.to_string().repeat(40), "comments": comments });
    Outgoing { data, ..outgoing("review", id, on, "Two faults, @lead.") }
}

/// The comments of the latest review, as `PATH:LINE TEXT`.
fn on_lines(rig: &Rig) -> Vec<String> {
    let comments = rig.github.reviews_posted().pop().unwrap().comments;
    comments
        .iter()
        .map(|it| format!("{}:{} {}", it.path, it.line, it.body.split_once("\n\n").unwrap().1))
        .collect()
}

#[tokio::test]
async fn one_review_holds_every_comment_and_is_posted_once() {
    let mut rig = Rig::polling(&[]).await;
    let event = push(&rig, 'a', &[("a.rs", PATCH)]).await;
    let comments = [
        ("./a.rs", 11, "Why 2, @all?"),
        ("a.rs", 13, "Too soon."),
        ("a.rs", 14, "Far off."),
        ("b.rs", 1, "Stale."),
    ];
    let message = review("out_1", &event, 'a', &comments);
    rig.poll().await.unwrap();
    rig.github.fail_next_post(Fault::DropAnswer);
    assert!(matches!(rig.deliver(message.clone()).await, Err(ChannelError::Retry { .. })));
    let receipt = rig.ask(again(message)).await;

    let [posted] = &rig.github.reviews_posted()[..] else { panic!("one review") };
    assert_eq!(on_lines(&rig), ["a.rs:11 Why 2, @\u{200b}all?", "a.rs:13 Too soon."]);
    let summary = "Two faults, @\u{200b}lead.\n\n**`a.rs`, line 14** at aaaaaaaaaa:\n\nFar off.\n\n\
        **`b.rs`, line 1** at aaaaaaaaaa:\n\nStale.";
    assert_eq!(posted.body.split_once("\n\n").unwrap().1, summary);
    let moved = json!([{ "path": "a.rs", "line": 14 }, { "path": "b.rs", "line": 1 }]);
    assert_eq!(receipt, json!({ "url": receipt["url"], "on_lines": 2, "in_summary": moved, "repeated": [] }));
    assert!(receipt["url"].as_str().unwrap().contains("#pullrequestreview-"));

    let events = rig.poll().await.unwrap().events;
    assert!(events.len() == 3 && events.iter().all(|event| event.author.own), "{events:?}");
}

#[tokio::test]
async fn a_second_review_leaves_out_what_the_first_said_wherever_its_line_is_now() {
    let rig = Rig::started().await;
    let event = push(&rig, 'a', &[("a.rs", PATCH)]).await;
    let first = [
        ("a.rs", 11, "Name this."),
        ("a.rs", 12, "Unused."),
        ("a.rs", 13, "Check it."),
        ("b.rs", 1, "Stale."),
    ];
    rig.ask(review("out_1", &event, 'a', &first)).await;

    let moved = "@@ -10,2 +30,5 @@\n let a = 1;\n+    let b = 2;\n+let c = 4;\n+let d = 5;\n done();";
    push(&rig, 'b', &[("a.rs", moved), ("c.rs", PATCH)]).await;
    let second = [
        ("a.rs", 33, "Name this."),
        ("a.rs", 31, "name\nthis."),
        ("a.rs", 32, "Unused."),
        ("a.rs", 30, "Check it."),
        ("a.rs", 31, "Overflows."),
        ("a.rs", 31, "Overflows."),
        ("b.rs", 5, "Stale."),
        ("c.rs", 11, "Name this."),
    ];
    let receipt = rig.ask(review("out_2", &event, 'b', &second)).await;
    assert_eq!(
        on_lines(&rig),
        ["a.rs:33 Name this.", "a.rs:30 Check it.", "a.rs:31 Overflows.", "c.rs:11 Name this."]
    );
    let repeated: Vec<_> = receipt["repeated"].as_array().unwrap().iter().map(|it| &it["line"]).collect();
    assert_eq!(repeated, [31, 32, 31, 5]);

    let nothing_new = Outgoing { text: String::new(), ..review("out_3", &event, 'b', &second) };
    assert_eq!((&rig.ask(nothing_new).await["url"], rig.github.reviews_posted().len()), (&Value::Null, 2));
}

#[tokio::test]
async fn a_marker_that_a_stranger_copies_silences_nothing() {
    let (earlier, rig) = (Rig::started().await, Rig::started().await);
    let event = push(&earlier, 'a', &[("a.rs", PATCH)]).await;
    let message = review("out_1", &event, 'a', &[("a.rs", 11, "A way in.")]);
    earlier.ask(message.clone()).await;
    push(&rig, 'a', &[("a.rs", PATCH)]).await;
    rig.github.review(&app(), 7, &stranger(), "commented", &earlier.github.reviews_posted()[0].body);
    rig.ask(again(message)).await;
    assert_eq!(on_lines(&rig), ["a.rs:11 A way in."]);
}

#[tokio::test]
async fn no_comment_is_lost_or_misplaced_when_the_head_has_moved_or_the_service_objects() {
    let rig = Rig::started().await;
    let event = push(&rig, 'a', &[("same.rs", PATCH), ("moved.rs", PATCH)]).await;
    push(&rig, 'b', &[("same.rs", PATCH), ("moved.rs", &PATCH.replace("let b = 2", "other()"))]).await;
    let receipt =
        rig.ask(review("out_1", &event, 'a', &[("same.rs", 11, "One."), ("moved.rs", 11, "Two.")])).await;
    assert_eq!(
        (on_lines(&rig), &receipt["in_summary"][0]["path"]),
        (vec!["same.rs:11 One.".into()], &json!("moved.rs"))
    );

    // The first was forced away, and for the second GitHub finds no line.
    for (id, digit, fault) in [("out_2", 'c', None), ("out_3", 'b', Some(Fault::Status(422)))] {
        fault.into_iter().for_each(|fault| rig.github.fail_next_post(fault));
        let receipt = rig.ask(review(id, &event, digit, &[("same.rs", 12, id)])).await;
        assert_eq!((&receipt["on_lines"], &receipt["in_summary"][0]["line"]), (&json!(0), &json!(12)));
        assert!(rig.github.reviews_posted().pop().unwrap().body.ends_with(id));
    }
}

#[tokio::test]
async fn a_review_past_a_limit_is_refused_with_the_cause() {
    let rig = Rig::started().await;
    let (event, long) = (push(&rig, 'a', &[("a.rs", PATCH)]).await, "汉".repeat(40_000));
    for (message, cause) in [
        (review("out_1", &event, 'a', &[("a.rs", 11, "Hm."); 51]), "at most 50 comments"),
        (
            review("out_1", &event, 'a', &[("a.rs", 11, &long), ("a.rs", 12, &long)]),
            "at most 65536 characters",
        ),
        (review("out_1", &event, 'a', &[("a.rs", 11, " ")]), "line 11 of a.rs is empty"),
        (review("out_1", &event, '?', &[]), "not the id of a commit"),
        (review("out_1", &rig.said(1, "An issue").await, 'a', &[]), "404"),
    ] {
        let outcome = rig.deliver(message).await;
        assert!(matches!(&outcome, Err(ChannelError::Refused(why)) if why.contains(cause)), "{outcome:?}");
    }
    assert_eq!(rig.github.reviews_posted(), []);
}
