//! Every route against every role. The table is the one in `docs/api.md`, so a guard that drifts from it fails.

use super::*;
use std::collections::BTreeSet;

#[tokio::test]
async fn every_route_admits_the_roles_that_the_manual_names_and_no_others() {
    let world = World::obedient(with_auditor(no_local_device())).await;
    let rows = include_str!("../../../docs/api.md").lines().filter_map(|line| {
        let (route, rest) = line.strip_prefix("| `")?.split_once("` | ")?;
        let (method, path) = route.split_once(" /api/v1/")?;
        Some((method, path, rest.split(" |").next()?))
    });
    let rows: Vec<_> = rows.collect();
    let contract = world.contract().await;
    let served = contract["paths"].as_object().unwrap().iter().flat_map(|(path, methods)| {
        methods.as_object().unwrap().keys().map(move |method| format!("{} {path}", method.to_uppercase()))
    });
    let listed = rows.iter().map(|(method, path, _)| format!("{method} /api/v1/{path}"));
    assert_eq!(BTreeSet::from_iter(served), BTreeSet::from_iter(listed));

    let callers = [
        (world.caller(&[]), vec!["Anybody"], 401),
        (world.bearer("not-a-token-at-all"), vec!["Anybody"], 401),
        (world.as_person("auditor").await, vec!["Anybody", "All", "Auditors"], 403),
        (world.as_person("member").await, vec!["Anybody", "All", "Members"], 403),
        (world.as_person("owner").await, vec!["Anybody", "All", "Members", "Auditors", "Owners"], 403),
        (
            world.bearer(&world.read("data/api.token")),
            vec!["Anybody", "All", "Members", "Auditors", "Owners", "Host"],
            0,
        ),
    ];
    for (method, path, who) in rows {
        let path = path.replace(['{', '}'], "");
        for (caller, admitted, refusal) in &callers {
            let status = caller.status(method, &path).await;
            match admitted.contains(&who) {
                true => assert!(
                    ![401, 403, 405, 500].contains(&status),
                    "{method} {path} gave {status} to {admitted:?}"
                ),
                false => assert_eq!(status, *refusal, "{method} {path}, {admitted:?}"),
            }
        }
    }
}

#[tokio::test]
async fn an_auditor_is_an_outsider_in_channels_and_a_member_cannot_widen_a_filter() {
    let config = "[filters.team]\nplugin = 'rules'\nallow = ['member', 'owner']".into();
    let world = World::obedient(with_auditor(Setup { config, ..no_local_device() })).await;
    world.comment(1, &reeve_standins::github::User::new(5, "auditor"), "@reeve-bot hello").await;
    assert_eq!(world.list("triggers").await[0]["role"], "outsider");

    let (member, owner) = (world.as_person("member").await, world.as_person("owner").await);
    let revision = async || member.get("filters").await["items"][0]["revision"].clone();
    let first = revision().await;
    let wider = json!({ "settings": { "allow": ["member", "owner", "outsider"] } });
    assert_eq!(member.post("filters/team/preview", wider.clone()).await["widens"], true);
    assert!(world.list("changes").await.is_empty());
    let change = member.post("filters/team/changes", wider.clone()).await;
    let apply = format!("changes/{}/apply", id(&change));
    assert_eq!((&change["applied_by"], member.status("POST", &apply).await), (&Value::Null, 409));
    assert_eq!(owner.get("attention").await["changes"], json!([change]));
    owner.post(&apply, json!({})).await;
    assert_eq!(member.get("filters").await["items"][0]["settings"], wider["settings"]);
    let recorded = world.list("admin-log").await.pop().unwrap();
    assert_eq!((&recorded["by"], &recorded["subject"]), (&json!("owner"), &change["id"]));

    for (edited, status) in [(first, 409), (revision().await, 200)] {
        let narrower = json!({ "settings": { "allow": ["owner"] }, "revision": edited });
        assert_eq!(owner.send("POST", "filters/team/changes", narrower).await.0, status);
    }
}
