//! Follows `docs/plugin-guide.md` word for word, in an empty folder.

use super::kit::{kept, says, search_path};
use rustix::process::{Pid, Signal, kill_process_group};
use std::{env, process::Stdio, time::Duration};
use tempfile::TempDir;
use tokio::process::Command;

const GUIDE: &str = include_str!("../../../docs/plugin-guide.md");
const NEXT_BLOCK: &str = "=== the next block ===";
/// Only so that a test that hangs ends.
const PATIENCE: Duration = Duration::from_secs(1500);

/// One script, and for each of its `sh` blocks the lines that the guide says it prints.
fn script() -> (String, Vec<Vec<&'static str>>) {
    let (mut script, mut promises) = (String::from("exec 2>&1\nset -eu\n"), Vec::new());
    for block in GUIDE.split("```").skip(1).step_by(2) {
        match block.split_once('\n').unwrap() {
            ("sh", commands) => {
                script += &format!("echo '{NEXT_BLOCK}'\n{commands}");
                promises.push(Vec::new());
            }
            ("text", lines) => *promises.last_mut().unwrap() = lines.lines().collect(),
            (_, file) => {
                let path =
                    file.lines().next().unwrap().strip_prefix("# ").expect("a file starts with its path");
                script += &format!("cat > {path} <<'END OF FILE'\n{file}END OF FILE\n");
            }
        }
    }
    (script + "wait\n", promises)
}

#[tokio::test]
#[ignore = "needs Python and its package index"]
async fn slowly_the_guide_leads_from_an_empty_folder_to_a_running_plugin() {
    let (folder, (script, promises)) = (TempDir::new().unwrap(), script());
    // The guide must install its own compiler.
    let path = env::split_paths(&search_path())
        .filter(|path| !path.starts_with("/opt/reeve-test"))
        .collect::<Vec<_>>();
    let mut bash = Command::new("bash");
    bash.args(["-c", &script]).current_dir(folder.path()).process_group(0);
    bash.env("PATH", env::join_paths(path).unwrap()).env("XDG_CACHE_HOME", kept("cache"));
    bash.env_remove("REEVE_CONFIG").env_remove("REEVE_LISTEN").env_remove("RUST_LOG");
    let bash = bash.stdin(Stdio::null()).stdout(Stdio::piped()).spawn().unwrap();
    let group = Pid::from_raw(bash.id().unwrap().try_into().unwrap()).unwrap();
    let output = tokio::time::timeout(PATIENCE, bash.wait_with_output()).await;
    // After a failure, the practice host is still there.
    let _ = kill_process_group(group, Signal::KILL);

    let log = std::fs::read_to_string(folder.path().join("host.log")).unwrap_or_default();
    let output = output.unwrap_or_else(|_| panic!("the guide did not end; the host said:\n{log}")).unwrap();
    let said = String::from_utf8_lossy(&output.stdout).into_owned();
    assert!(output.status.success(), "{said}\nThe host said:\n{log}");
    let blocks: Vec<_> = said.split(NEXT_BLOCK).skip(1).collect();
    assert_eq!(blocks.len(), promises.len());
    assert!(promises.concat().len() > 5);
    for (block, lines) in blocks.into_iter().zip(promises) {
        lines.into_iter().for_each(|line| says(block, line));
    }
}
