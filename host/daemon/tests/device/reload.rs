use crate::{host::*, rig::*};

#[tokio::test]
async fn an_edit_binds_the_very_next_request_of_a_grant_already_given() {
    let rig = Rig::with(WORK).await;
    let task = rig.open("tsk_1").await;
    done(task.act(write("src/b", "x")).await);
    rig.set_rules(&(rule("deny", "write", "paths = ['src']\ninstead = 'Write in docs.'") + WORK));
    let denial = denied(task.act(write("src/c", "x")).await, "the rule forbids it");
    assert_eq!((&*denial.rule, &*denial.instead), ("deny write", "Write in docs."));

    rig.set_rules(&rule("allow", "write", "paths = ['docs']"));
    has(denied(task.act(write("src/c", "x")).await, "(default)").instead, "Allowed: write docs.");
    std::fs::write(rig.top.join("policy.toml"), "").unwrap();
    denied(task.act(read("src/a.txt")).await, "no rule allows it");
    assert_eq!(rig.records("--event policy_loaded").len(), 4);
}

#[tokio::test]
async fn a_broken_edit_keeps_the_last_good_policy_and_says_so() {
    let mut rig = Rig::with(WORK).await;
    let task = rig.open("tsk_1").await;
    let example = "[[examples]]\naction = 'run'\nexpect = 'deny'";
    let edits = [
        ("[[rules]\n".into(), "policy.toml:3: "),
        (
            WORK.replace("roles", "rolse"),
            "policy.toml:7: rules.0: unknown key `rolse`; did you mean `roles`?",
        ),
        (format!("{WORK}{example}"), "expected deny, but it is allow (work)"),
        (format!("[sandbox]\nread_only = ['.']\n{WORK}"), "where tasks could read its keys"),
    ];
    for (rules, cause) in &edits {
        rig.set_rules(rules);
        has(rig.describe(None).await.policy_fault.unwrap(), cause);
        has(rig.sh("grep 'keeping the last good policy' daemon.log"), cause);
        assert_eq!(task.sh("cat src/a.txt").await, "code");
    }
    rig.sh("rm policy.toml");
    has(rig.describe(None).await.policy_fault.unwrap(), "cannot be read");
    assert_eq!(rig.records("--event policy_refused").len(), edits.len() + 1);
    rig.set_rules(WORK);
    assert_eq!(rig.describe(None).await.policy_fault, None);

    rig.end("TERM").await;
    for (rules, cause) in &edits {
        rig.set_rules(rules);
        has(rig.fail_to_start().await, cause);
    }
}

#[tokio::test]
async fn listing_searching_and_links_show_no_file_that_a_rule_hides() {
    let mut rig = Rig::new().await;
    rig.sh("cd app; ln -s ../../secrets/a.txt docs/guide/link; ln -s ../../../token docs/guide/out; git add .; git commit -qm links");
    rig.set_rules(&rule("allow", "read", ""));
    rig.start().await;
    let task = rig.open("tsk_1").await;
    let hiding = rule("allow", "read", "") + &rule("deny", "read", "paths = ['secrets']");
    let asking = rule("allow", "read", "") + &rule("countersign", "read", "paths = ['secrets']");
    for rules in [hiding, asking, rule("allow", "read", "paths = ['docs/guide']")] {
        rig.set_rules(&rules);
        let list = reeve_protocol::Action::List { path: ".".into(), depth: 9 };
        let search = reeve_protocol::Action::Search { pattern: "words".into(), path: ".".into() };
        for action in [list, search] {
            let found = format!("{:?}", done(task.act(action).await));
            assert!(found.contains("docs/guide/a.txt") && !found.contains("secrets"), "{rules}: {found}");
        }
        let outside = rig.top.join("token");
        for path in [
            "secrets/a.txt",
            "docs/guide/link",
            "docs/guide/out",
            "docs/guide/../../secrets/a.txt",
            ".git/HEAD",
            outside.to_str().unwrap(),
        ] {
            denied(task.act(read(path)).await, "Denied");
        }
    }
}

#[tokio::test]
async fn a_policy_or_secret_that_anybody_can_write_is_refused() {
    let mut rig = Rig::new().await;
    let server = crate::server::Server::start(&rig).await;
    let tracker =
        credential("tracker", &server.origin, "") + &rule("allow", "http", "credential = 'tracker'");
    rig.set_rules(&(WORK.to_owned() + &tracker));
    rig.sh("mkdir linked; mv token linked; ln -s linked/token token");
    let check = |rig: &Rig| cli(&rig.top, "policy check policy.toml");
    for path in ["policy.toml", "linked/token", "linked", ""] {
        rig.sh(&format!("chmod o+w ./{path}"));
        let remedy = format!("chmod o-w {}`", rig.top.join(path).display()).replace("/`", "`");
        has(check(&rig).unwrap_err(), &remedy);
        has(rig.fail_to_start().await, &remedy);
        rig.sh(&format!("chmod o-w ./{path}"));
    }
    rig.sh("chmod 1777 linked");
    check(&rig).unwrap();

    rig.start().await;
    let task = rig.open("tsk_1").await;
    rig.sh("chmod o+w linked/token");
    failed(task.act(http("GET", &server.url("/a"), Some("tracker"))).await, "any user of this machine");
    rig.sh(&format!(
        "chmod o-w linked/token; chmod o+w policy.toml; echo \"{}\" >> policy.toml",
        rule("deny", "read", "")
    ));
    has(rig.describe(None).await.policy_fault.unwrap(), "any user of this machine");
    done(task.act(read("src/a.txt")).await);
    rig.sh("chmod o-w policy.toml");
    denied(task.act(read("src/a.txt")).await, "forbids");
}
