//! Follows `SETUP.md` word for word, as its agent and its person, to a reply through a real Gitea.
//! The model is scripted. Since `reeve` is on the path, the guide does not build it.

use super::kit::{checkout, confirm};
use crate::{channels::gitea::server::Gitea, rig::*, scripts::*};
use reeve_standins::model::{KEY, Request};
use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::{Value, json};
use std::{collections::BTreeSet, env, path::Path, process::Stdio};
use tokio::{io::AsyncWriteExt, process::Command};

const GUIDE: &str = include_str!("../../../SETUP.md");

/// Ends what a block left running.
struct Group(Pid);

impl Drop for Group {
    fn drop(&mut self) {
        let _ = kill_process_group(self.0, Signal::KILL);
    }
}

/// Each block gets a shell of its own, as an agent's commands do. Returns all that it printed.
async fn follow(world: &World, block: &str, answers: &[(&str, String)], typed: &str) -> (String, Group) {
    let reeve = world.bare_command();
    let installed = Path::new(reeve.as_std().get_program()).parent().unwrap().display();
    let mut bash = Command::new("bash");
    bash.env_clear().envs(reeve.as_std().get_envs().filter_map(|(name, value)| Some((name, value?))));
    bash.env("PATH", format!("{installed}:{}", env::var("PATH").unwrap())).envs(answers.iter().cloned());
    // Other tests may have the usual port.
    bash.env("REEVE_LISTEN", "127.0.0.1:0").current_dir(checkout()).process_group(0);
    bash.args(["-euc", &format!("exec 2>&1\n{block}")]).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut bash = bash.spawn().unwrap();
    let group = Group(Pid::from_raw(bash.id().unwrap().try_into().unwrap()).unwrap());
    // A block that reads nothing may have ended already.
    let _ = bash.stdin.take().unwrap().write_all(typed.as_bytes()).await;
    let output = tokio::time::timeout(std::time::Duration::from_secs(600), bash.wait_with_output()).await;
    let output = output.unwrap_or_else(|_| panic!("this never ended:\n{block}")).unwrap();
    let said = String::from_utf8(output.stdout).unwrap();
    assert!(output.status.success(), "{block}\n{said}\n{}", world.read("home/.config/reeve/host.log"));
    (said, group)
}

#[tokio::test]
#[ignore = "needs Gitea"]
async fn the_guide_ends_in_a_reply_through_gitea_and_its_agent_sees_no_secret() {
    let gitea = Gitea::start().await;
    let person = gitea.user("lead").await;
    gitea.api(&person, "POST", "/user/repos", json!({ "name": "app", "private": true })).await;
    let scopes = GUIDE.lines().find(|line| line.starts_with("| Gitea |")).unwrap();
    let scopes: Vec<_> = scopes.split('`').skip(1).step_by(2).collect();
    let bot = gitea.user_with_scopes("reeve-bot", &scopes.join(",")).await;
    gitea
        .api(&person, "PUT", "/repos/lead/app/collaborators/reeve-bot", json!({ "permission": "write" }))
        .await;

    let work =
        with_worker(|request| calls_then_done(request, &[run(asked(request).split('`').nth(1).unwrap())]));
    let script =
        move |request: Request| if request.has_tool("confirm") { confirm(request) } else { work(request) };
    warm_cache().await;
    let world = World::prepare(Setup::default(), move |request| std::future::ready(script(request))).await;
    std::fs::create_dir(world.path("home")).unwrap();
    let commit = world.git(&["log", "--oneline", "-1"]);
    let answers = [
        ("PROVIDER", "openai".into()),
        ("MODEL_URL", world.model.url().into()),
        ("MODEL", "scripted".into()),
        ("REPOSITORY", world.path("repo").display().to_string()),
        ("OWNER", person.name.clone()),
        ("FORGE", "gitea".into()),
        ("FORGE_URL", gitea.url.clone()),
        ("WATCH", "lead/app".into()),
        ("OWNER_ID", gitea.api(&person, "GET", "/users/lead", Value::Null).await["id"].to_string()),
        ("BOT", bot.name.clone()),
    ];
    let rows = GUIDE.split("## ").find(|step| step.starts_with("2. Ask")).unwrap().lines();
    let cells = rows.filter_map(|row| row.strip_prefix("| ")?.split('|').next());
    let questions: BTreeSet<_> = cells.flat_map(|cell| cell.split('`').skip(1).step_by(2)).collect();
    assert_eq!(questions, answers.iter().map(|(name, _)| *name).collect());

    let (mut agent_saw, mut person_saw, mut reply, mut groups) =
        (String::new(), String::new(), None, Vec::new());
    for block in GUIDE.split("```").skip(1).step_by(2) {
        let (kind, text) = block.split_once('\n').unwrap();
        if kind == "text" {
            let issue = json!({ "title": "A first request", "body": text.replace("BOT", &bot.name) });
            gitea.api(&person, "POST", "/repos/lead/app/issues", issue).await;
            let answered = until("Reeve answers", async || {
                let comments =
                    gitea.api(&person, "GET", "/repos/lead/app/issues/1/comments", Value::Null).await;
                comments
                    .as_array()?
                    .iter()
                    .find(|it| it["body"].as_str().unwrap().contains(commit.trim()))
                    .cloned()
            });
            reply = Some(answered.await);
            continue;
        }
        let (said, group) = match text.starts_with("# The person") {
            true => follow(&world, text, &[], &format!("{KEY}\n{}\n", bot.token)).await,
            false => follow(&world, text, &answers, "").await,
        };
        if text.starts_with("# The person") { &mut person_saw } else { &mut agent_saw }.push_str(&said);
        groups.push(group);
    }

    assert_eq!(reply.unwrap()["user"]["login"], "reeve-bot");
    for promised in ["No check failed", "another machine or under another user", commit.trim(), "gitea:1"] {
        assert!(agent_saw.contains(promised), "{promised} is not in:\n{agent_saw}");
    }
    let link = person_saw.lines().last().unwrap();
    let link_start = link.trim_end_matches(|c: char| c.is_ascii_alphanumeric() || "_-".contains(c));
    assert!(link.starts_with("http://127.0.0.1:") && link.len() > link_start.len() + 20, "{person_saw}");
    agent_saw += &world.read("home/.config/reeve/host.log");
    for secret in [KEY, &bot.token, link_start] {
        assert!(!agent_saw.contains(secret), "{secret} is in:\n{agent_saw}");
    }
    assert!(world.path("home/.config/reeve/backup.jsonl.gz").exists() && world.model.violations().is_empty());
}
