use super::prepare;
use crate::rig::*;
use serde_json::{Value, json};

async fn inspect(world: &World, file: &str, event: &[&str]) -> Result<Vec<Value>, String> {
    world.write("saved.json", file);
    let printed = world.try_cli(&[&["inspect", "github", "saved.json"], event].concat()).await?;
    let line = |line: &str| {
        let line: Value = serde_json::from_str(line).unwrap();
        ["thread", "author", "human", "text", "time"].map(|field| line[field].clone()).into()
    };
    Ok(printed.lines().map(line).collect())
}

#[tokio::test]
async fn a_saved_payload_shows_its_trigger_with_or_without_its_event() {
    let world = prepare("", &[]).await;
    let comment = world.github.comment(&repo(), 7, &member(), "Hello").body;
    let saved = format!("\u{feff}{comment:#}\n").replace('\n', "\r\n");
    let expected = json!(["1#7", "2", true, "Hello", comment["comment"]["created_at"]]);
    for event in [&[][..], &["--event", " Issue_Comment "]] {
        assert_eq!(inspect(&world, &saved, event).await.unwrap(), std::slice::from_ref(&expected));
    }
    assert!(inspect(&world, r#"{"zen": "Keep it simple."}"#, &[]).await.unwrap().is_empty());
    let error = inspect(&world, &saved.replace("\"number\"", "\"numero\""), &[]).await.unwrap_err();
    assert!(error.contains("issue_comment.created") && error.contains("`number`"), "{error}");

    let from_gitea = json!({
        "action": "reviewed",
        "pull_request": { "number": 2, "updated_at": "2026-01-02T11:04:05+08:00" },
        "review": { "type": "pull_request_review_rejected", "content": "Add a test." },
        "repository": { "id": 1, "full_name": "team/app", "private": true },
        "sender": { "id": 5, "login": "member", "username": "member" },
    });
    let expected = json!(["1#2", "5", true, "Requested changes.\n\nAdd a test.", "2026-01-02T03:04:05Z"]);
    for event in [&[][..], &["--event", "pull_request_rejected"]] {
        assert_eq!(
            inspect(&world, &from_gitea.to_string(), event).await.unwrap(),
            std::slice::from_ref(&expected)
        );
    }
    assert!(world.github.requests().is_empty());
}
