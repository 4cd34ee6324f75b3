use crate::support::{builtin, runtime, setting_problem, trigger};
use reeve_core::event::{Trigger, Verdict};
use reeve_protocol::Role;
use reeve_runtime::{Filter, LoadError};
use serde_json::{Value, json};

async fn load(settings: Value) -> Result<Filter, LoadError> {
    runtime().load_filter("rules", builtin("rules").await, settings).await
}

async fn verdict(settings: Value, trigger: &Trigger) -> Verdict {
    load(settings).await.unwrap().check(trigger).await.unwrap()
}

fn stranger_named(name: &str) -> Trigger {
    let mut stranger = Trigger { role: Role::Outsider, person: None, ..trigger("trg_2", "hello") };
    (stranger.event.author.id, stranger.event.author.name) = ("99".into(), name.into());
    stranger
}

#[tokio::test]
async fn each_condition_takes_a_value_or_a_list() {
    let comment = trigger("trg_1", "Hello\r\nplease deploy\r\n周五回滚");
    for (key, matching, other) in [
        ("source", "github", "slack"),
        ("group", "team/app", "team"),
        ("kind", "message", "ci"),
        ("author", "lead", "Lead"),
        ("author", "github:583231", "583231"),
        ("role", "member", "owner"),
        ("pattern", "(?m)deploy$", "^deploy"),
        ("pattern", "回滚", "回退"),
    ] {
        for (value, expected) in [
            (json!(matching), true),
            (json!([other, matching]), true),
            (json!(other), false),
            (json!([]), false),
        ] {
            let verdict = verdict(json!({ "rules": [{ "verdict": "accept", key: value }] }), &comment).await;
            assert_eq!(matches!(verdict, Verdict::Accept(_)), expected, "{key} = {value}");
        }
    }
}

#[tokio::test]
async fn the_first_rule_whose_conditions_all_hold_wins() {
    let rules = json!({ "rules": [
        { "verdict": "pass", "mention": true },
        { "verdict": "drop", "source": "github", "pattern": "lunch", "reason": "chatter" },
        { "verdict": "accept", "pattern": "lunch|outage" },
    ]});
    let mut mention = trigger("trg_1", "lunch?");
    mention.event.addressed = true;
    for (trigger, expected) in [
        (mention, Verdict::Pass("rule 1 matches".into())),
        (trigger("trg_2", "lunch?"), Verdict::Drop("chatter".into())),
        (trigger("trg_3", "an outage"), Verdict::Accept("rule 3 matches".into())),
        (trigger("trg_4", "hello"), Verdict::Pass("no rule matches".into())),
    ] {
        assert_eq!(verdict(rules.clone(), &trigger).await, expected);
    }
}

#[tokio::test]
async fn the_allowlist_comes_first_and_an_empty_one_allows_nobody() {
    let member = trigger("trg_1", "hello");
    let owner = Trigger { role: Role::Owner, ..member.clone() };
    let named_like_a_role = Trigger { person: Some("owner".into()), ..member.clone() };
    for (allow, who, allowed) in [
        (json!(null), &stranger_named("x"), true),
        (json!([]), &owner, false),
        (json!(["lead"]), &member, true),
        (json!("github:583231"), &member, true),
        (json!(["slack:583231"]), &member, false),
        (json!(["member"]), &owner, true),
        (json!(["owner"]), &named_like_a_role, false),
        (json!(["lead", "member"]), &stranger_named("lead"), false),
    ] {
        let verdict = verdict(json!({ "allow": allow, "rules": [{ "verdict": "accept" }] }), who).await;
        let refusal = Verdict::Drop(format!("github:{} is not in `allow`", who.event.author.id));
        assert_eq!(
            verdict,
            if allowed { Verdict::Accept("rule 1 matches".into()) } else { refusal },
            "{allow}"
        );
    }
}

#[tokio::test]
async fn a_faulty_setting_comes_with_its_path() {
    let second = |rule| json!({ "rules": [{ "verdict": "pass" }, rule] });
    for (settings, path, words) in [
        (json!({ "alow": [] }), "alow", "expected `allow` or `rules`"),
        (json!({ "allow": 7 }), "allow", "a string or a list of strings"),
        (second(json!({ "verdict": "drop", "patern": "x" })), "rules.1.patern", "`pattern`"),
        (second(json!({ "verdict": "drop", "pattern": "(" })), "rules.1.pattern", "not a regular expression"),
        (second(json!({ "verdict": "drop", "pattern": ["a", "["] })), "rules.1.pattern.1", "`[`"),
        (second(json!({ "verdict": "drop", "role": "admin" })), "rules.1.role", "`owner`"),
        (second(json!({ "verdict": "deny" })), "rules.1.verdict", "`drop`"),
        (second(json!({ "kind": "ci" })), "rules.1", "missing field `verdict`"),
    ] {
        let (found, message) = setting_problem(load(settings).await.unwrap_err());
        assert!(found == path && message.contains(words), "{found}: {message}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn one_filter_answers_thousands_of_calls_from_many_tasks() {
    let filter = load(json!({ "rules": [{ "verdict": "drop", "pattern": "^[0-9]*0 " }] })).await.unwrap();
    let mut tasks = tokio::task::JoinSet::new();
    for _ in 0..8 {
        let filter = filter.clone();
        tasks.spawn(async move {
            for number in 0..500 {
                let text = format!("{number} {}", "汉".repeat(number * 7));
                let verdict = filter.check(&trigger("trg_1", &text)).await.unwrap();
                assert_eq!(matches!(verdict, Verdict::Drop(_)), number % 10 == 0);
            }
        });
    }
    tasks.join_all().await;
}
