//! What teams and repositories tell the models.

use super::stage::*;
use crate::rig::*;
use serde_json::json;

#[tokio::test]
async fn prompts_agents_md_and_skills_reach_the_models() {
    let skill = |about: &str, body: &str| format!("---\nname: a-skill\ndescription: {about}\n---\n{body}\n");
    let from_windows = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let files = [
        ("AGENTS.md", from_windows("Indent with tabs.\nNever use eval.\n")),
        (".agents/skills/release/SKILL.md", skill("Cuts a release", "Tag it twice.")),
        (".claude/skills/tax/SKILL.md", from_windows(&skill(">\n  Works out\n  taxes", "Round down."))),
        ("skills/broken/SKILL.md", "description: no front matter".into()),
        ("router.md", from_windows("Our own Router.")),
        ("worker.md", from_windows("Our own worker.")),
    ];
    let setup = configured("[prompts]\nrouter = \"repo/router.md\"\nworker = \"repo/worker.md\"");
    let stage =
        Stage::start(Setup { files: files.map(|(path, text)| (path.into(), text)).into(), ..setup }).await;
    stage.comment(1, &member(), "@reeve-bot add taxes").await;
    let worker = stage.worker("add taxes");

    let first = worker.sees().await;
    assert!(first.system.starts_with("Our own worker."), "{}", first.system);
    assert!(stage.router_requests()[0].system.starts_with("Our own Router."));
    has(&first.text(), "AGENTS.md\n\nIndent with tabs.");
    has(&first.text(), "- .agents/skills/release/SKILL.md: Cuts a release\n");
    has(&first.text(), "- .claude/skills/tax/SKILL.md: Works out taxes\n");
    ["Tag it twice", "Round down", "no front matter"].iter().for_each(|text| lacks(&first.body, text));

    has(&worker.call("read_file", json!({ "path": ".claude/skills/tax/SKILL.md" })).await, "Round down.");
    lacks(&worker.sees().await.body, "Tag it twice");
}
