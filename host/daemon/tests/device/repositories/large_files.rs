use super::*;

/// Commits a pointer on `main`, and gives the contents' id. The server gets them if `is_uploaded`.
fn add(forge: &Forge, file: &str, is_uploaded: bool) -> String {
    forge.sh(&format!(
        "cd theirs; echo '*.bin filter=lfs diff=lfs merge=lfs -text' > .gitattributes
        echo 'contents of {file}' > ../contents; oid=$(sha256sum < ../contents | cut -c-64)
        printf 'version https://git-lfs.github.com/spec/v1\\noid sha256:%s\\nsize %s\\n' $oid $(wc -c < ../contents) > '{file}'
        if {is_uploaded}; then cp ../contents ../lfs-$oid; fi
        GIT_CONFIG_NOSYSTEM=1 git add .; git commit -qm large; git push -q; echo $oid"
    ))
}

#[tokio::test]
async fn large_files_are_fetched_once_or_explained() {
    let forge = Forge::new().await;
    add(&forge, "a model.bin", true);
    add(&forge, "lost.bin", false);
    let damaged = add(&forge, "z.bin", true);
    let owners = add(&forge, "owners.bin", false);
    let place = format!("app/.git/lfs/objects/$(echo {owners} | sed 's|^\\(..\\)\\(..\\).*|\\1/\\2|')");
    forge.sh(&format!("mkdir -p {place}; cp contents {place}/{owners}"));
    let task = forge.open("tsk_1").await;
    let files = "git status --short; touch *.bin; git status --short; cat 'a model.bin' owners.bin; head -c 7 lost.bin";
    assert_eq!(task.sh(files).await, "contents of a model.bin\ncontents of owners.bin\nversion");
    has(task.notes(), "1 Git LFS files hold only their pointers, such as lost.bin");

    forge.sh(&format!(
        "rm -r device/work/mirrors/app/lfs/*/*/{damaged}; echo 'CONTENTS OF z.bin' > lfs-{damaged}"
    ));
    forge.server.take();
    let task = forge.open("tsk_2").await;
    assert_eq!(task.sh("head -c 7 z.bin").await, "version");
    assert_eq!(
        forge.server.take().iter().filter(|seen| seen.path.contains("/lfs/") && seen.method == "GET").count(),
        1
    );
    forge.assert_unseen(SECRET);
}

#[tokio::test]
async fn a_large_file_is_published_as_a_pointer_with_its_contents_and_never_as_a_plain_blob() {
    let forge = Forge::new().await;
    add(&forge, "model.bin", true);
    let task = forge.open("tsk_1").await;
    task.sh("echo plain > new.bin; git update-index --add --cacheinfo 100644,$(git hash-object -w --no-filters new.bin),new.bin
        git commit -qm plain; git rm -qf new.bin; git commit -qm removed").await;
    failed(task.act(Action::Publish).await, "new.bin matches a Git LFS pattern");

    let change = "git reset -q --hard origin/main; echo retrained > model.bin; touch empty.bin; git add .; git commit -qm retrain";
    let oid = task.sh(&format!("{change}; sha256sum < model.bin | cut -c-64")).await;
    failed(task.act(Action::Publish).await, "takes `version = 2`");
    assert_eq!(forge.on_server("reeve"), "");
    forge.set_policy("version = 2", "", "");
    task.publish().await;
    has(forge.sh("git -C remote.git show reeve/tsk_1:model.bin"), &oid);
    assert_eq!(forge.sh(&format!("cat lfs-{oid}")), "retrained");

    task.sh("echo unfinished > model.bin").await;
    has(task.close().await.unwrap(), "tsk_1.lfs");
    assert_eq!(forge.sh("cat device/unpublished/tsk_1.lfs/*/*/*"), "unfinished");
}

#[tokio::test]
async fn without_a_remote_the_contents_go_to_the_owners_repository() {
    let forge = Forge::new().await;
    add(&forge, "model.bin", false);
    forge.sh("git -C app fetch -q ../remote.git main:refs/remotes/origin/main");
    forge.set_rules(WORK);
    let task = forge.open("tsk_1").await;
    task.commit("new.bin").await;
    task.publish().await;
    assert_eq!(forge.sh("cat app/.git/lfs/objects/*/*/*"), "more");
}
