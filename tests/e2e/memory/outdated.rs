//! The old words of a note that was corrected or deleted.

use super::*;
use crate::colleague::stage::{has, lacks};

#[tokio::test]
async fn a_corrected_or_deleted_note_is_not_found_through_the_messages_about_it() {
    let team = Puppets::start().await;
    let (world, fact) = (&team.world, "releases go out on Friday");
    let calls = [remember(fact, None), ("reply", json!({ "text": format!("Noted: {fact}.") }))];
    let old = kept(&team.mention(&repo(), &member(), &format!("remember that {fact}"), &calls).await[0]);
    let source = id(&world.list("triggers").await[0]).to_owned();
    assert_eq!(world.cli(&["memory", "search", "releases"]).await.matches("Friday").count(), 3);

    world.cli(&["memory", "correct", &old, "releases go out on Monday"]).await;
    let asked = world.router_requests().len();
    let results = team.mention(&repo(), &member(), "when?", &[search("releases"), recall(&source)]).await;
    has(results[0].as_ref().unwrap(), "Monday");
    lacks(results[0].as_ref().unwrap(), "Friday");
    has(results[1].as_ref().unwrap(), "corrected or deleted");
    // The Router still has the first conversation in its context.
    has(&world.router_requests()[asked].text(), &format!("{old} was corrected or deleted"));

    let new = id(&team.notes().await[0]).to_owned();
    team.mention(&repo(), &member(), "forget that releases go out on Monday", &[forget(&new)]).await;
    assert_eq!(world.cli(&["memory", "search", "releases"]).await.trim(), "Nothing matches.");
}

#[tokio::test]
async fn a_task_whose_note_was_deleted_is_found_with_a_warning_and_its_request_is_not() {
    let team = Puppets::start().await;
    let calls = [delegate(), remember("staging is on port 81", None)];
    let note = kept(&team.mention(&repo(), &member(), "note that staging is on port 81", &calls).await[0]);
    team.world.cli(&["memory", "forget", &note]).await;

    let hits = team.world.get("memory/search?query=staging").await["items"].as_array().unwrap().clone();
    assert_eq!(Vec::from_iter(hits.iter().map(|hit| &hit["kind"])), ["task"]);
    has(hits[0]["text"].as_str().unwrap(), "corrected or deleted");
}
