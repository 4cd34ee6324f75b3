//! Keeping, finding, correcting and deleting, from chat, from a task and from the command line.

use super::*;

#[tokio::test]
async fn a_chinese_note_is_found_by_two_of_its_characters_and_a_newer_one_replaces_it() {
    let team = Puppets::start().await;
    let old = team.plant(&repo(), "周五回滚支付服务").await;
    let first = team.world.router_requests()[0].body.len();
    assert!(first < 10_000, "the Router's first request has {first} bytes");
    let found = team.chat("when?", &[search("回滚"), search("滚回")]).await;
    let best = found[0].as_ref().unwrap().lines().next().unwrap();
    assert!(best.contains(&old) && best.ends_with("周五回滚支付服务"), "{best}");
    assert!(found[1].as_ref().unwrap().starts_with("Nothing"));

    let calls = [remember("周一回滚支付服务", Some(&old)), remember("周二回滚", Some(&old))];
    let results = team.mention(&repo(), &owner(), "make it Monday", &calls).await;
    let new = kept(&results[0]);
    assert!(results[1].as_ref().unwrap_err().contains("already"));
    let results =
        team.mention(&repo(), &member(), "look", &[delegate(), search_memory("回滚"), recall(&old)]).await;
    let found = results[0].as_ref().unwrap();
    assert!(found.lines().next().unwrap().contains(&new) && !found.contains(&old), "{found}");
    assert!(results[1].as_ref().unwrap().contains(&format!("outdated by {new}")));

    assert!(team.mention(&repo(), &member(), "drop that", &[forget(&new)]).await[0].is_ok());
    assert!(team.notes().await.is_empty() && team.world.try_cli(&["memory", "show", &old]).await.is_err());
}

#[tokio::test]
async fn search_recall_and_changes_keep_to_audiences() {
    let team = Puppets::start().await;
    let (public, internal) =
        (team.plant(&site(), "the kiwi is green").await, team.plant(&repo(), "the kiwi is brown").await);
    let private = kept(&team.chat("the kiwi is mine", &[remember("the kiwi is mine", None)]).await[0]);
    let colours = |result: &Result<String, String>| {
        ["green", "brown", "mine"].map(|word| result.as_ref().unwrap().contains(word))
    };
    let looks = [search("kiwi"), search(""), recall(&private), forget(&private)];
    for (repository, author, sees) in [
        (site(), member(), [true, false, false]),
        (repo(), member(), [true, true, false]),
        (repo(), stranger(), [true, false, false]),
    ] {
        let results = team.mention(&repository, &author, &format!("look at {private}"), &looks).await;
        assert_eq!((colours(&results[0]), colours(&results[1])), (sees, sees), "{results:?}");
        assert!(results[2].is_err() && results[3].is_err());
    }
    assert_eq!(
        colours(&team.mention(&site(), &member(), "look", &[delegate(), search_memory("kiwi")]).await[0]),
        [true, false, false]
    );
    assert_eq!(colours(&team.chat("look", &[search("kiwi")]).await[0]), [true; 3]);

    // From a narrower place it takes the note's id, and the member's own words.
    let results = team
        .chat("the kiwi is gold", &[remember("the kiwi is gold", Some(&internal)), forget(&public)])
        .await;
    assert!(results.iter().all(Result::is_err), "{results:?}");
    let calls =
        [remember("the kiwi is mine", Some(&internal)), remember("the kiwi is gold", Some(&internal))];
    let results = team.chat(&format!("correct {internal}: the kiwi is gold"), &calls).await;
    assert!(results[0].is_err());
    assert_eq!(team.world.get(&format!("memory/{}", kept(&results[1]))).await["audience"], "team");
}

#[tokio::test]
async fn the_command_line_reads_corrects_and_deletes_across_a_restart() {
    let mut team = Puppets::start().await;
    let old = team.plant(&repo(), "releases go out on Friday").await;
    team.chat("an idle remark", &[]).await;
    team.world.kill().await;
    team.world.up().await;
    let world = &team.world;
    let source = id(&world.list("triggers").await[0]).to_owned();
    let listed = world.cli(&["memory", "list"]).await;
    assert!(
        listed.contains(&format!("member, for team, from {source}\n> releases go out on Friday")),
        "{listed}"
    );

    world.cli(&["memory", "correct", &old, "releases go out on Monday"]).await;
    let hits = world.cli(&["memory", "search", "Release", "--json"]).await;
    let best: Value = serde_json::from_str(hits.lines().next().unwrap()).unwrap();
    assert_eq!((&best["text"], &best["audience"]), (&json!("releases go out on Monday"), &json!("team")));
    assert!(world.cli(&["memory", "show", &old]).await.contains(&format!("replaced by {}", id(&best))));
    for refused in [
        ["correct", id(&best), " "],
        ["correct", id(&best), &"long ".repeat(300)],
        ["forget", "--person", "nobody"],
    ] {
        assert!(world.try_cli(&[&["memory"], &refused[..]].concat()).await.is_err());
    }

    assert!(world.cli(&["memory", "forget", "--person", "member"]).await.starts_with("Deleted 1 event(s)"));
    assert_eq!(world.cli(&["memory", "search", "Friday"]).await.trim(), "Nothing matches.");
    world.cli(&["memory", "forget", id(&best)]).await;
    world.cli(&["memory", "forget", id(&world.list("triggers").await[0])]).await;
    assert!(team.notes().await.is_empty() && world.list("triggers").await.is_empty());
}

#[tokio::test]
async fn retention_that_would_break_a_promise_stops_the_start() {
    for (line, why) in
        [("recent_days = 14", "reopened"), ("archive_days = 29", "`archive_days` must be at least 30")]
    {
        let setup = Setup { config: format!("[memory]\n{line}"), ..Setup::default() };
        let error =
            World::prepare(setup, async |_| Reply::default()).await.try_cli(&["up"]).await.unwrap_err();
        assert!(error.contains(why), "{error}");
    }
}

#[tokio::test]
async fn a_turn_that_is_under_way_does_not_bring_deleted_words_back() {
    let gate = Gate::closed();
    let held = gate.clone();
    let world = World::start_async(Setup { policy: None, ..Setup::default() }, move |request| {
        let (held, card) = (held.clone(), request.cards().remove(0));
        async move {
            if card.text.ends_with("second") {
                held.pass().await;
            }
            Reply::call("ignore", json!({ "trigger": card.trigger, "reason": "Scripted." }))
        }
    })
    .await;
    world.comment(1, &member(), "@reeve-bot my address is private").await;
    world.settle().await;
    world.comment(2, &owner(), "@reeve-bot second").await;
    until("the Router is thinking", async || (world.router_requests().len() == 2).then_some(())).await;
    world.cli(&["memory", "forget", "--person", "member"]).await;
    gate.open();
    world.settle().await;
    world.comment(3, &owner(), "@reeve-bot third").await;
    world.settle().await;

    let mention = |request: &Request| request.text().contains("my address");
    assert_eq!(world.router_requests().iter().map(mention).collect::<Vec<_>>(), [true, true, false, false]);
}
