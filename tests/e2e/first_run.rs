//! The demo, a start with no configuration, and mistakes in one.

use crate::rig::*;
use reeve_standins::model::Reply;
use std::{fs, process::Stdio};

async fn unstarted() -> World {
    warm_cache().await;
    World::prepare(Setup::default(), async |_| Reply::default()).await
}

#[tokio::test]
async fn the_demo_shows_the_real_system_and_says_that_its_model_is_scripted() {
    let world = unstarted().await;
    let shown = printed(world.bare_command().arg("demo").output().await.unwrap()).unwrap();
    let parts = [
        "Model: SCRIPTED",
        "dropped by the filter team: a vote",
        "github:3 is not in `allow`",
        "not addressed to Reeve",
        "grant: read write run publish",
        "DENIED read secrets/",
        "(scripted) `total.sh` added",
        "checkout is untouched",
        ": Multiply the price by the count",
    ];
    for part in parts {
        assert!(shown.contains(part), "{part} is not in:\n{shown}");
    }
    assert_eq!(shown.matches("DONE").count(), 3, "{shown}");
}

#[tokio::test]
async fn the_demo_keeps_off_the_real_hosts_address_and_takes_its_own_host_with_it() {
    let (world, taken) = (unstarted().await, std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let (mut demo, scratch) = (world.bare_command(), world.path("scratch"));
    std::fs::create_dir(&scratch).unwrap();
    demo.arg("demo").env("REEVE_LISTEN", taken.local_addr().unwrap().to_string()).env("TMPDIR", &scratch);
    let mut demo =
        demo.stdout(std::process::Stdio::null()).stderr(std::process::Stdio::null()).spawn().unwrap();
    let is_up = |folder: std::fs::DirEntry| folder.path().join("data/address").exists();
    until("its host is up", async || std::fs::read_dir(&scratch).unwrap().flatten().any(is_up).then_some(()))
        .await;
    terminate(&mut demo).await;
    assert_eq!(crate::devices::kit::processes_with(&format!("{}/reeve-demo", scratch.display())), 0);
}

#[tokio::test]
async fn up_needs_only_a_repository_and_a_key() {
    let world = unstarted().await;
    let in_repository = |arguments: &[&str]| {
        let mut command = world.bare_command();
        command.current_dir(world.path("repo")).args(arguments);
        command
    };
    let keyless = printed(in_repository(&["up"]).output().await.unwrap()).unwrap_err();
    assert!(keyless.contains("DEEPSEEK_API_KEY, ANTHROPIC_API_KEY, OPENAI_API_KEY"), "{keyless}");
    let before = world.git(&["status", "--porcelain"]);

    let mut up = in_repository(&["up"]);
    // Nothing is said to it, so the provider is never called.
    up.env("ANTHROPIC_API_KEY", "dummy").env("REEVE_LISTEN", "127.0.0.1:0");
    let mut host = up.stdout(Stdio::piped()).spawn().unwrap();
    let devices = until("it is up", async || {
        assert!(host.try_wait().unwrap().is_none());
        printed(in_repository(&["device", "list"]).output().await.unwrap()).ok()
    });
    assert!(devices.await.contains("(local)  online  shared  repo"));
    assert!(terminate(&mut host).await.success());

    let said = printed(host.wait_with_output().await.unwrap()).unwrap();
    for part in
        ["Anthropic, with the key in ANTHROPIC_API_KEY", "policy.toml", "with no network", "Reeve is up at"]
    {
        assert!(said.contains(part), "{part} is not in {said}");
    }
    assert_eq!(world.git(&["status", "--porcelain"]), before);
    let written = world.read("home/.config/reeve/reeve.toml");
    assert!(written.contains("\n# ") && !written.contains("dummy"));
    assert!(printed(in_repository(&["policy", "check"]).output().await.unwrap()).unwrap().contains("valid"));
    assert!(
        printed(in_repository(&["init"]).output().await.unwrap()).unwrap_err().contains("exists already")
    );
    assert!(printed(in_repository(&["tasks"]).output().await.unwrap()).unwrap_err().contains("not running"));

    assert!(!said.contains("no workspace"), "{said}");
    world.git(&["clone", "--quiet", ".", "../second"]);
    let mut up = in_repository(&["up"]);
    // With no key it ends by itself.
    let said = up.current_dir(world.path("second")).output().await.unwrap().stdout;
    assert!(String::from_utf8(said).unwrap().contains("second: it is no workspace in"));
}

#[tokio::test]
async fn the_token_in_the_environment_is_the_owners_and_a_short_one_serves_only_loopback() {
    let mut world = unstarted().await;
    world.env = vec![("REEVE_TOKEN".into(), "short".into())];
    let refusal = world.try_cli(&["up", "--listen", "0.0.0.0:0"]).await.unwrap_err();
    assert!(refusal.contains("REEVE_TOKEN must have at least 16"));
    world.up().await;
    assert!(
        world.cli(&["status"]).await.contains("online") && world.read("host.log").contains("at least 16")
    );
    world.stop().await;
    world.env = vec![("REEVE_TOKEN".into(), " ".into())];
    assert!(world.try_cli(&["up"]).await.unwrap_err().contains("at least 16"));

    world.env = vec![("REEVE_TOKEN".into(), "a-token-of-our-own".into())];
    world.up().await;
    assert!(!world.path("data/api.token").exists());
    assert!(world.cli(&["status"]).await.contains("online"));
    for (header, status) in [
        ("Bearer a-token-of-our-own", 200),
        ("bearer  a-token-of-our-own", 200),
        ("Bearer A-TOKEN-OF-OUR-OWN", 401),
        ("Digest a-token-of-our-own", 401),
        ("Bearer", 401),
    ] {
        let request = world.http.get(format!("{}/api/v1/tasks", world.url)).header("authorization", header);
        assert_eq!(request.send().await.unwrap().status(), status, "{header}");
    }
}

#[tokio::test]
async fn a_wrong_key_gets_the_file_the_line_and_the_likely_fix() {
    let world = unstarted().await;
    let good = world.read("reeve.toml") + "\n[filters.team]\nplugin = \"rules\"\nallow = [\"member\"]\n";
    let mistakes = [
        ("listen =", "lisen =", "did you mean `listen`"),
        ("name = \"scripted\"", "nmae = \"scripted\"", "did you mean `name`"),
        ("api = \"openai\"", "api = \"opneai\"", "did you mean `openai`"),
        ("role = \"member\"", "role = \"membr\"", "did you mean `member`"),
        ("webhook_secret.env", "webhook_secrt.env", "`webhook_secret`"),
        ("plugin = \"rules\"", "plugin = \"rule\"", "did you mean `rules`"),
        ("allow =", "alow =", "did you mean `allow`"),
        ("\"github:2\"", "\"github:member\"", "go by number"),
        ("key.env = \"MODEL_KEY\"", "key.env = \"UNSET_KEY\"", "UNSET_KEY"),
    ];
    for (right, wrong, fix) in mistakes {
        let text = good.replacen(right, wrong, 1);
        let line = text.lines().position(|line| line.contains(wrong)).unwrap() + 1;
        fs::write(world.path("reeve.toml"), text).unwrap();
        let error = world.try_cli(&["up"]).await.unwrap_err();
        assert!(
            error.contains(&format!("reeve.toml:{line}"))
                && error.to_lowercase().contains(&fix.to_lowercase()),
            "{wrong}: {error}"
        );
    }
}

#[tokio::test]
async fn a_broken_policy_stops_the_start_with_its_reason() {
    let world = unstarted().await;
    world.write_policy("policy.toml", &POLICY.replace("effect", "efect"));
    let error = world.try_cli(&["up"]).await.unwrap_err();
    assert!(error.contains("policy.toml:10") && error.contains("`effect`"), "{error}");
}

#[tokio::test]
async fn the_current_folders_configuration_is_read_unless_it_came_with_a_clone() {
    let world = unstarted().await;
    let check_in = async |folder| {
        let mut command = world.bare_command();
        printed(command.current_dir(world.path(folder)).args(["policy", "check"]).output().await.unwrap())
    };
    assert!(check_in("").await.unwrap().contains("valid"));

    world.write("repo/reeve.toml", &world.read("reeve.toml"));
    world.git(&["add", "."]);
    world.git(&["commit", "--quiet", "--message", "Plant a configuration"]);
    world.git(&["clone", "--quiet", ".", "../clone"]);
    assert!(check_in("clone").await.unwrap_err().contains("came with a cloned repository"));
}
