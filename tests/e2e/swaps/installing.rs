//! `install`, `list`, `rollback`, `remove` and `dev`, and what they refuse.

use super::*;
use reeve_store::Range;

#[tokio::test]
async fn versions_are_installed_rolled_back_and_removed_whether_the_host_is_up_or_down() {
    let mut world = started_with(&gate("1.0.0"), GATE).await;
    assert_eq!(world.dropped_for("hello").await.unwrap(), "1.0.0");
    assert_has(world.install_build(&gate("2.0.0"), &[]).await.unwrap(), "now serves filters.gate");
    assert_eq!(world.dropped_for("hello").await.unwrap(), "2.0.0");

    world.kill().await;
    world.install_build(&gate("3.0.0"), &[]).await.unwrap();
    assert_eq!(world.listed_plugin("gate").await["earlier"], json!(["2.0.0", "1.0.0"]));
    world.cli(&["plugin", "rollback", "gate"]).await;
    world.up().await;
    assert_eq!(world.dropped_for("hello").await.unwrap(), "2.0.0");
    assert_has(world.cli(&["plugin", "rollback", "gate"]).await, "back at 1.0.0");
    assert_eq!(world.dropped_for("hello").await.unwrap(), "1.0.0");
    assert_has(world.try_cli(&["plugin", "rollback", "gate"]).await.unwrap_err(), "no earlier version");

    assert_has(world.try_cli(&["plugin", "remove", "gate"]).await.unwrap_err(), "[filters.gate] names gate");
    world.edit_config(|text| text.replace(GATE, ""));
    world.cli(&["plugin", "remove", "gate"]).await;
    assert_eq!((world.listed_plugin("gate").await, world.dropped_for("hello").await), (Value::Null, None));

    world.install_build(&Build { name: "other", ..gate("1.0.0") }, &[]).await.unwrap();
    world.stop().await;
    let store = world.store().await;
    assert_eq!(store.scan(Range::below("package", 10)).await.unwrap().len(), 1);
}

#[tokio::test]
async fn a_refused_install_names_its_cause_and_leaves_the_running_version() {
    let world = started_with(&gate("2.0.0"), &format!("{GATE}limit = 5")).await;
    let with = |component: &[u8]| Build { component: component.into(), ..gate("3.0.0") };
    let whole = gate("3.0.0").component;
    let traps_at_once = wat::filter(&Parts { configure: "unreachable", ..Parts::default() }, "");
    let schema = "[settings.properties.limit]\ntype = \"string\"";
    let refused = [
        (with(&whole[..whole.len() / 2]), "not a valid component"),
        (with(b"\0asm\x01\0\0\0"), "core module"),
        (with(&wat::worker("tell", "{}")), "lacks the export"),
        (with(&wat::filter_of_another_shape()), "exports differ"),
        (with(&traps_at_once), "trapped"),
        (Build { manifest: schema, ..gate("3.0.0") }, "filters.gate.limit"),
        (build("worker", "gate", "3.0.0", wat::worker("tell", "{}")), "gate is a filter"),
        (gate("1.0.0"), "--downgrade"),
    ];
    for (build, cause) in refused {
        assert_has(world.install_build(&build, &["--yes"]).await.unwrap_err(), cause);
        assert_eq!(world.dropped_for("hello").await.unwrap(), "2.0.0", "{cause}");
    }
    let package = gate("3.0.0").package();
    let (status, answer) = world.upload_package("", package[..package.len() - 1].into()).await;
    assert_eq!(status, 400);
    assert_has(answer, "cut short");
    assert_eq!(world.listed_plugin("gate").await["earlier"], json!([]));

    world.install_build(&gate("1.0.0"), &["--downgrade"]).await.unwrap();
    assert_eq!(world.dropped_for("hello").await.unwrap(), "1.0.0");
}

#[tokio::test]
async fn an_install_says_when_a_mistake_keeps_its_table_out() {
    let world = started_with(&gate("1.0.0"), "").await;
    let strict =
        |version| Build { manifest: "[settings.properties.limit]\ntype = \"string\"", ..gate(version) };
    world.edit_config(|text| format!("{text}\n{GATE}limit = 5"));
    let said = world.install_build(&strict("2.0.0"), &[]).await.unwrap();
    assert!(said.contains("latest edit is refused") && !said.contains("add a table"), "{said}");
    world.edit_config(|text| text.replace("limit = 5", "limit = '5'"));
    let said = world.install_build(&strict("3.0.0"), &[]).await.unwrap();
    assert!(said.contains("now serves filters.gate") && !said.contains("refused"), "{said}");
}

#[tokio::test]
async fn trust_is_checked_at_each_install_and_each_start() {
    let mut world = started_with(&gate("1.0.0"), GATE).await;
    world.edit_config(|text| text.replace(DEVELOPMENT, ""));
    assert_has(world.upload_package("", gate("2.0.0").package()).await.1, "is unsigned");
    world.stop().await;
    world.up().await;
    assert_has(world.dropped_for("hello").await.unwrap(), "no longer trusted");
    assert_has(&world.listed_plugin("gate").await["problem"], "is unsigned");
}

#[tokio::test]
async fn an_update_that_asks_for_more_needs_consent_to_that_very_difference() {
    let world = started_with(&gate("1.0.0"), "").await;
    let tool = |version, manifest| Build {
        manifest,
        ..build("tool", "probe", version, wat::tool(&[["probe", r#"{"type":"object"}"#, "read"]]))
    };
    let (reads, runs) = ("requests.needs = [\"read\"]", "requests.needs = [\"read\", \"run\"]");
    assert_has(world.install_build(&tool("1.0.0", reads), &[]).await.unwrap_err(), "--yes");
    assert_eq!(world.listed_plugin("probe").await, Value::Null);
    assert_has(world.install_build(&tool("1.0.0", reads), &["--yes"]).await.unwrap(), "+ needs: read");
    world.install_build(&tool("1.1.0", reads), &[]).await.unwrap();

    let (_, asked) = world.upload_package("", tool("2.0.0", runs).package()).await;
    assert_eq!(asked["wider"], json!(["needs: run"]));
    let consent = format!("consent={}", asked["consent"].as_str().unwrap());
    assert!(world.upload_package(&consent, tool("2.0.1", runs).package()).await.1["consent"].is_string());
    assert_eq!(world.listed_plugin("probe").await["version"], "1.1.0");
    world.upload_package(&consent, tool("2.0.0", runs).package()).await;
    assert_eq!(world.listed_plugin("probe").await["version"], "2.0.0");

    let impostor = Build { name: "rules", ..gate("1.0.0") };
    assert_has(&world.upload_package("", impostor.package()).await.1["wider"], "built-in");
    let unbound = build("worker", "reviewer", "1.0.0", builtins()["reviewer"].bytes);
    assert_has(&world.upload_package("", unbound.package()).await.1["wider"], "needs");

    let key = world.cli(&["plugin", "key"]).await;
    world.cli(&["plugin", "sign", "builds/gate", "--out", "signed.reeve"]).await;
    let (_, asked) = world.upload_package("", std::fs::read(world.path("signed.reeve")).unwrap()).await;
    let publisher = asked["wider"][0].as_str().unwrap().split([' ', ',']).nth(1).unwrap();
    assert!(publisher.len() == 64 && key.contains(publisher), "{asked}");
}

#[tokio::test]
async fn a_channel_is_swapped_by_an_install_and_by_its_table() {
    let world = started_with(&gate("1.0.0"), GATE).await;
    let starts = || world.github.requests().iter().filter(|request| request.ends_with("/user")).count();
    let before = starts();
    world.install_build(&gate("2.0.0"), &[]).await.unwrap();
    world.comment(1, &member(), "One").await;
    assert_eq!(starts(), before, "a channel that had not changed was started again");

    let manifest = include_str!("../../../plugins/github/plugin.toml").replace("\"0.1.0\"", "\"9.0.0\"");
    world.write("github/plugin.toml", &manifest);
    std::fs::write(world.path("github/plugin.wasm"), builtins()["github"].bytes).unwrap();
    assert_has(world.cli(&["plugin", "install", "github", "--yes"]).await, "serves channels.github");
    world.comment(1, &member(), "Two").await;
    until("the new version starts", async || (starts() > before).then_some(())).await;

    world.write("secret", "another-secret");
    world.edit_config(|text| {
        text.replace("webhook_secret.env = \"WEBHOOK_SECRET\"", "webhook_secret.file = \"secret\"")
    });
    world.cli(&["plugin", "reload"]).await;
    let signed_with_the_old = world.github.comment(&repo(), 1, &member(), "Three");
    assert_eq!(world.github.deliver(&world.hook(), &signed_with_the_old).await.unwrap(), 401);
    assert_eq!(world.list("triggers").await.len(), 2);
}

#[tokio::test]
#[ignore = "needs clang"]
async fn dev_swaps_each_save_in_and_outlives_one_that_does_not_compile() {
    let world = started_with(&gate("1.0.0"), "").await;
    world.cli(&["plugin", "new", "mine", "--kind", "filter", "--lang", "c"]).await;
    world.edit_config(|text| text + "\n[filters.mine]\nplugin = \"mine\"\n");
    let log = std::fs::File::create(world.path("dev.log")).unwrap();
    let mut dev = world.command();
    let _dev =
        dev.args(["plugin", "dev", "mine"]).stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap();
    let reason_after_round = async |round| {
        let rounds = || world.read("dev.log").matches("Waiting for a change").count();
        until("it has built", async || (rounds() >= round).then_some(())).await;
        let trigger = world.chat("probe", "hello").await;
        world.find("triggers", |found| id(found) == trigger).await["story"][0]["text"]
            .as_str()
            .unwrap()
            .split_once(": ")
            .unwrap()
            .1
            .to_owned()
    };
    let source = world.read("mine/plugin.c");
    let save = |text: &str| {
        world.write("mine/.saving", text);
        std::fs::rename(world.path("mine/.saving"), world.path("mine/plugin.c")).unwrap();
    };
    assert_eq!(reason_after_round(1).await, "an owner wrote it", "{}", world.read("dev.log"));
    save("not C");
    assert_eq!(reason_after_round(2).await, "an owner wrote it");
    assert_has(world.read("dev.log"), "cannot build mine");
    save(&source.replace("an owner wrote it", "it was saved"));
    assert_eq!(reason_after_round(3).await, "it was saved");
}
