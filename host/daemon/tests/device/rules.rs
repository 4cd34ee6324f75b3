//! What rules mean, asked through `policy explain`, and what `policy check` refuses.

use crate::rig::*;

fn ask(policy: &str, arguments: &str) -> Result<String, String> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("policy.toml"), format!("{APP}{policy}")).unwrap();
    cli(folder.path(), &format!("policy {arguments} policy.toml"))
}

#[track_caller]
fn assert_effects(policy: &str, cases: &[(&str, &str)]) {
    for (question, effect) in cases {
        let answer = ask(policy, &format!("explain --action {question}")).unwrap();
        assert!(answer.starts_with(effect), "{question}: {answer}");
    }
}

#[test]
fn nothing_is_allowed_by_default_and_the_strongest_match_wins_in_any_order() {
    let mut rules = [
        rule("allow", "write", "paths = ['a']"),
        rule("confirm", "write", "paths = ['a/b']"),
        rule("countersign", "write", "paths = ['a/b/c']"),
        rule("deny", "write", "paths = ['*.key']"),
    ];
    for _ in 0..2 {
        let cases = [
            ("write --path a/x", "allow (allow write)"),
            ("write --path a/b/x", "confirm"),
            ("write --path a/b/c/x", "countersign"),
            ("write --path a/b/c/x.KEY", "deny (deny write)"),
            ("write --path A/x", "deny (default)"),
            ("read --path a/x", "deny (default)"),
        ];
        assert_effects(&rules.concat(), &cases);
        rules.reverse();
    }
}

#[test]
fn each_condition_binds() {
    for (condition, inside, outside) in [
        ("", "--role owner", "--role service"),
        ("people = ['lead']", "--person lead", "--person teammate"),
        ("intent = 'explicit'", "", "--intent inferred"),
        ("taint = ['member']", "--role owner", "--taint outsider"),
        ("sources = ['private']", "--sources private", "--sources team"),
        ("branches = ['reeve/tsk_a*']", "--branch reeve/tsk_ab", "--branch reeve/tsk_b"),
        ("paths = ['/docs']", "--path docs/a", "--path src/docs/a"),
        ("workspace = 'app'\n[workspaces.other]\npath = 'other'", "--workspace app", "--workspace other"),
    ] {
        let (inside, outside) = (format!("publish {inside}"), format!("publish {outside}"));
        assert_effects(&rule("allow", "publish", condition), &[(&inside, "allow"), (&outside, "deny")]);
    }
}

#[test]
fn an_empty_list_allows_nobody() {
    for condition in ["people = []", "paths = []", "taint = []"] {
        assert_effects(&rule("allow", "read", condition), &[("read --path a --role owner", "deny")]);
    }
    assert_effects(&WORK.replace("['member']", "[]"), &[("run --role owner", "deny")]);
}

#[test]
fn a_url_is_permitted_as_written_and_restricted_however_it_is_spelt() {
    let policy = [
        credential("tracker", "https://tracker.example", ""),
        rule("allow", "http", "credential = 'tracker'\nmethods = ['GET']"),
        rule("allow", "http", "origins = ['https://*.site.example']"),
        rule("deny", "http", "paths = ['/admin/**']"),
    ];
    let cases = [
        ("https://tracker.example/a --credential tracker", "allow"),
        ("https://tracker.example/a", "deny"),
        ("https://tracker.example/a --credential tracker --method post", "deny"),
        ("https://tracker.example:444/a --credential tracker", "deny"),
        ("https://a.site.example/a --credential tracker", "deny"),
        ("https://a.site.example/a", "allow"),
        ("http://a.site.example/a", "deny"),
        ("https://asite.example/a", "deny"),
        ("https://a.site.example/admin", "deny"),
        ("https://a.site.example//%41dmin%2Fx", "deny"),
        ("https://a.site.example/a/..%2Fadmin/x", "deny"),
    ];
    for (request, effect) in cases {
        assert_effects(&policy.concat(), &[(&format!("http --url {request}"), effect)]);
    }
}

#[test]
fn a_rule_that_would_not_do_what_it_seems_to_is_refused_with_its_line() {
    let tracker = credential("tracker", "https://tracker.example", "");
    for (policy, cause) in [
        (rule("alow", "read", ""), ":6: rules.0.effect: unknown value `alow`; did you mean `allow`?"),
        (
            rule("deny", "read", "workspace = 'ap'"),
            ":9: rules.0.workspace: there is no such workspace; did you mean `app`?",
        ),
        (rule("deny", "run", "paths = ['secrets']"), "it cannot limit `run`"),
        (rule("deny", "read", "paths = ['!src']"), "has no `!`"),
        (rule("deny", "read", "paths = ['.env, *.pem']"), "its own quotes"),
        (rule("deny", "read", "people = ['lead\u{a0}']"), "no space at either end"),
        ("protected = ['ci ']".into(), "no space at either end"),
        ("```toml".into(), "backticks"),
        (rule("deny", "http", "methods = ['DELEET']"), "did you mean `DELETE`?"),
        (rule("deny", "http", "paths = ['admin']"), "starts with `/`"),
        (rule("allow", "http", ""), "with a `credential` or `origins`"),
        (rule("allow", "http", "origins = ['https://a.example/only/here']"), "with no path or user"),
        (rule("allow", "read", "methods = ['GET']"), "applies to `http` alone"),
        (rule("countersign", "run", "approvers = ['nobody']"), "no such key in [approvers]"),
        (WORK.replace("roles = ['member']", ""), "say whom it is for"),
        (tracker.replace("https", "http"), "in the clear"),
        (tracker.replace("'token'", "'app/token'"), "tasks could read this file"),
        (tracker.replace("{ file = 'token' }", &format!("'{SECRET}'")), "a secret is never written here"),
        (
            format!("remote = 'https://user:{}@git.example/a'", SECRET.replace('/', "")),
            "no user, token or query",
        ),
        ("remote = 'git@git.example:team/app.git'".into(), "https URL"),
        ("[budgets]\ngrant_seconds = 0".into(), "at least 1"),
    ] {
        let error = ask(&policy, "check").unwrap_err();
        has(&error, cause);
        assert!(!error.contains("s3cret"), "{error}");
    }
    has(ask(WORK, "explain").unwrap_err(), "--worst-case");
    has(ask(WORK, "explain --action read").unwrap_err(), "give a `path`");
    has(ask(WORK, "explain --worst-case --role owner").unwrap_err(), "cannot be used with");
}
