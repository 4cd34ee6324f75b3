//! What a task leaves in its clone or its home never acts outside the sandbox.

use crate::rig::*;
use reeve_daemon::workspace::*;
use reeve_protocol::Taint;

/// Plants, in every place that git runs programs from, one that writes `marker`.
fn plant(marker: &str) -> String {
    format!(
        r#"mkdir -p .git/hooks .git/info; cat > .git/planted <<'END'
#!/bin/sh
echo ran >> "{marker}"; echo ran >> "$HOME/ran"
END
        chmod +x .git/planted
        for hook in pre-push post-checkout post-index-change reference-transaction pre-auto-gc pre-receive update post-receive post-update; do
            cp .git/planted .git/hooks/$hook
        done
        for key in core.fsmonitor core.pager core.sshCommand core.alternateRefsCommand diff.external credential.helper; do
            git config $key .git/planted
        done"#
    )
}

#[tokio::test]
async fn hooks_monitors_and_filters_never_run_outside_the_sandbox() {
    let mut rig = Rig::new();
    rig.source.caches = vec!["target".into()];
    let (task, marker) = (rig.task().await, rig.top.join("marker"));
    task.commit("b.txt").await;
    task.run(&plant(marker.to_str().unwrap())).await;
    task.run("git config filter.x.clean '.git/planted; cat'; echo '* filter=x' > .git/info/attributes; echo ONE > src/a.txt").await;

    let (files, staged) = (task.files().unwrap(), task.staged().await.unwrap());
    files.search(&files.resolve("").unwrap(), "one", &|_| true).unwrap();
    rig.push(&task, &staged).await.unwrap();
    rig.patch(&task, &staged).await.unwrap();
    assert_eq!(task.saved(&rig).await.unwrap().len(), 1);
    task.keep_caches(&Taint::default()).await.unwrap();
    rig.task().await;
    assert!(task.home().join("ran").exists(), "the filter should have run in the sandbox");
    assert!(!marker.exists());

    sh(&task.dir(), "HOME=$PWD git status");
    assert!(marker.exists(), "what was planted should work once it is let out");
}

#[tokio::test]
async fn none_of_the_owners_hooks_run() {
    let mut rig = Rig::new();
    rig.source.uncommitted = true;
    let marker = rig.top.join("marker");
    rig.owner(&plant(marker.to_str().unwrap()).replace("; echo ran >> \"$HOME/ran\"", ""));
    rig.owner("echo edited > src/a.txt");
    let task = rig.task().await;
    task.commit("src/a.txt").await;
    rig.push(&task, &task.staged().await.unwrap()).await.unwrap();
    assert!(!marker.exists());
    rig.owner("git branch control");
    assert!(marker.exists());
}

#[tokio::test]
async fn alternates_cannot_draw_in_objects_from_outside() {
    let rig = Rig::new();
    let task = rig.task().await;
    let private = rig.owner("echo private | git hash-object -w --stdin");
    task.run(&format!(
        "echo ../../../../../../app/.git/objects >> .git/objects/info/alternates
        tree=$(printf '100644 blob {private}\\tloot\\n' | git mktree --missing)
        git update-ref HEAD $(git commit-tree -p HEAD -m loot $tree 2>/dev/null)"
    ))
    .await;
    assert_eq!(sh(&task.dir(), "git cat-file -p HEAD:loot"), "private");
    refused(task.staged().await, "git failed in the task's clone");
}

/// The task can replace what the export left before the daemon reads it.
async fn stage_then(task: &Task, tampering: &str) -> anyhow::Result<Staged> {
    task.stage(|line| task.sandboxed(format!("{line}\n{tampering}")), false).await
}

#[tokio::test]
async fn a_forged_export_is_refused() {
    let rig = Rig::new();
    let task = rig.task().await;
    task.commit("b.txt").await;
    for (tampering, cause) in [
        (r#"ln -sf ../../../../../secret "$out/commit""#, "not a plain file"),
        (r#"mv "$out" ~/moved; ln -s moved "$out""#, "Not a directory"),
        (r#"rm "$out/pack"; mkfifo "$out/pack""#, "not a plain file"),
        (r#"echo --all >"$out/commit""#, "not a commit's id"),
        (r#"git rev-parse HEAD^{tree} >"$out/commit""#, "not a commit"),
        (r#"echo junk >"$out/pack""#, "not well formed"),
        (r#"git rev-parse HEAD | git pack-objects -q --stdout >"$out/pack""#, "not well formed"),
        (r#"dd if=/dev/null of="$out/pack" bs=1048576 seek=257"#, "limit of 256 MiB"),
    ] {
        refused(stage_then(&task, tampering).await, cause);
    }
    assert_eq!(stage_then(&task, "true").await.unwrap().paths, ["b.txt"]);
}

#[tokio::test]
async fn a_refused_pack_is_not_kept_for_a_second_try() {
    let rig = Rig::new();
    let task = rig.task().await;
    task.run(
        r#"printf '[submodule "../x"]\npath = x\nurl = ./x\n' > .gitmodules; git add .; git commit -qm odd"#,
    )
    .await;
    refused(task.staged().await, "not well formed");
    refused(
        stage_then(&task, r#"git pack-objects -q --stdout </dev/null >"$out/pack""#).await,
        "could not get object",
    );
}
