//! `reeve init` at a pseudo-terminal, which `script` provides.

use super::kit::*;
use crate::rig::*;
use reeve_standins::model::KEY;
use std::{process::Stdio, time::Duration};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    process::Command,
};

const DOWN: &str = "\x1b[B";

/// Types each answer once its question is on the screen. Returns whether it succeeded, and all that it showed.
async fn converse(world: &World, flags: &str, dialogue: &[(&str, &str)]) -> (bool, String) {
    let reeve = world.bare_command();
    let mut script = Command::new("script");
    script.env_clear().envs(reeve.as_std().get_envs().filter_map(|(name, value)| Some((name, value?))));
    script.env("REEVE", reeve.as_std().get_program()).env("TERM", "xterm").env("ANTHROPIC_API_KEY", KEY);
    script.args(["--quiet", "--return", "--command", &format!("exec \"$REEVE\" init {flags}"), "/dev/null"]);
    script.current_dir(world.path("repo")).stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true);
    let mut child = script.spawn().unwrap();
    let (mut keys, mut screen) = (child.stdin.take().unwrap(), child.stdout.take().unwrap());
    let mut shown = Vec::new();
    let talk = async {
        for (question, answer) in dialogue {
            let start = shown.len();
            while !String::from_utf8_lossy(&shown[start..]).contains(question) {
                if screen.read_buf(&mut shown).await.unwrap() == 0 {
                    return false;
                }
            }
            keys.write_all(answer.as_bytes()).await.unwrap();
        }
        screen.read_to_end(&mut shown).await.is_ok()
    };
    let has_ended = tokio::time::timeout(Duration::from_secs(120), talk).await == Ok(true);
    let shown = String::from_utf8_lossy(&shown).into_owned();
    assert!(has_ended, "the dialogue went another way:\n{shown}");
    (child.wait().await.unwrap().success(), shown)
}

const RECOMMENDATIONS: [(&str, &str); 6] = [
    ("Whose models?", "\r"),
    ("Where do you keep its key?", "\r"),
    ("The variable's name", "\r"),
    ("The git repository", "\r"),
    ("Your name", "\r"),
    ("Where should Reeve listen?", "\r"),
];

#[tokio::test]
#[ignore = "needs script"]
async fn enter_alone_gives_what_no_terminal_would_and_the_key_is_never_shown() {
    let world = unstarted(Setup::default()).await;
    let (succeeded, shown) = converse(&world, "", &[&RECOMMENDATIONS[..], &[("[Y/n]", "\r")]].concat()).await;
    assert!(
        succeeded && shown.contains("with the key in ANTHROPIC_API_KEY") && !shown.contains(KEY),
        "{shown}"
    );
    let asked = world.read(WRITTEN);
    std::fs::remove_file(world.path(WRITTEN)).unwrap();
    let mut unasked = world.bare_command();
    unasked.current_dir(world.path("repo")).env("ANTHROPIC_API_KEY", KEY).arg("init");
    printed(unasked.output().await.unwrap()).unwrap();
    assert_eq!(asked, world.read(WRITTEN));
}

#[tokio::test]
#[ignore = "needs script"]
async fn it_asks_again_after_a_bad_answer_and_writes_a_server_and_a_channel() {
    let world = unstarted(Setup::default()).await;
    let (second, third) = (format!("{DOWN}\r"), format!("{DOWN}{DOWN}\r"));
    let dialogue = [
        ("Whose models?", third.as_str()),
        ("Its wire format", "\r"),
        ("Its URL", "models.example\r"),
        ("must be a URL", "https://models.example\r"),
        ("The model's name", "small\r"),
        ("Does it need a key?", &second),
        ("Where do you keep its key?", &second),
        ("The file's path", "\r"),
        ("The git repository", "none\r"),
        ("Your name", "lead\r"),
        ("Where should Reeve listen?", &third),
        ("The server's address", "https://git.example\r"),
        ("The repositories", "team/app, team/docs\r"),
        ("that account's token?", "\r"),
        ("The variable's name", "ghp_pasted\r"),
        ("never its value", "\r"),
        ("Your id:", "lead\r"),
        ("by its number", "7\r"),
        ("[Y/n]", "y"),
    ];
    let (succeeded, shown) = converse(&world, "", &dialogue).await;
    assert!(succeeded && !world.read(WRITTEN).contains("ghp_pasted"), "{shown}");
    let written: toml::Table = world.read(WRITTEN).parse().unwrap();
    let key = world.path("home/.config/reeve/secrets/model-api-key");
    assert_eq!(written["models"]["worker"]["key"]["file"].as_str(), key.to_str());
    assert_eq!(written["people"]["lead"]["accounts"], vec!["gitea:7"].into());
    let channel = "plugin = 'github'\nurl = 'https://git.example/api/v1'\ntoken.env = 'GITEA_TOKEN'\n\
                   repositories = ['team/app', 'team/docs']";
    assert_eq!(written["channels"]["gitea"], toml::Value::Table(channel.parse().unwrap()));
    assert!(!written.contains_key("device"));
}

#[tokio::test]
#[ignore = "needs script"]
async fn no_and_ctrl_c_write_nothing_and_a_flag_asks_nothing() {
    let world = unstarted(Setup::default()).await;
    for dialogue in [[&RECOMMENDATIONS[..], &[("[Y/n]", "n")]].concat(), vec![("Another server", "\x03")]] {
        let (succeeded, shown) = converse(&world, "", &dialogue).await;
        assert!(!succeeded && shown.contains("nothing was written"), "{shown}");
        assert!(shown.rfind("\x1b[?25h") > shown.rfind("\x1b[?25l"), "the cursor stays hidden");
        assert!(!world.path("home/.config").exists());
    }
    assert!(converse(&world, "--owner lead", &[]).await.0 && world.read(WRITTEN).contains("[people.lead]"));
}
