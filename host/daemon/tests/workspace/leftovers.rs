use crate::rig::*;

#[tokio::test]
async fn nothing_is_saved_when_nothing_would_be_lost() {
    let rig = Rig::new();
    let task = rig.task().await;
    task.run("mkdir target; touch target/built").await;
    assert!(task.saved(&rig).await.unwrap().is_empty());
    task.commit("b.txt").await;
    rig.push(&task, &task.staged().await.unwrap()).await.unwrap();
    assert!(task.saved(&rig).await.unwrap().is_empty());
}

#[tokio::test]
async fn the_patch_leads_from_what_was_published_to_the_work_tree() {
    let rig = Rig::new();
    let task = rig.task().await;
    task.commit("published.txt").await;
    rig.push(&task, &task.staged().await.unwrap()).await.unwrap();
    task.commit("committed.txt").await;
    task.run("echo edited > src/a.txt; printf '\\0\\1' > untracked; rm ci/build.yml; touch .git/index.lock")
        .await;

    assert_eq!(task.saved(&rig).await.unwrap(), [rig.top.join("saved/tsk_1.patch")]);
    let tree = task.run("rm .git/index.lock; git add -A; git write-tree").await;
    task.remove().await.unwrap();
    assert_eq!(
        rig.owner("git checkout -q reeve/tsk_1; git apply --index ../saved/tsk_1.patch; git write-tree"),
        tree
    );
}

#[tokio::test]
async fn other_branches_and_stashes_are_saved_too() {
    let rig = Rig::new();
    let task = rig.task().await;
    task.run("git checkout -qb side").await;
    task.commit("side.txt").await;
    task.run("git checkout -q reeve/tsk_1; echo stashed | tee src/a.txt > new.txt; git stash -qu").await;
    assert_eq!(task.saved(&rig).await.unwrap().len(), 2);
    assert_eq!(rig.owner("git apply ../saved/*; cat side.txt src/a.txt new.txt"), "more\nstashed\nstashed");
}

#[tokio::test]
async fn a_repository_made_inside_the_clone_is_not_passed_over() {
    let rig = Rig::new();
    let task = rig.task().await;
    task.run("git init -q inner; cd inner; echo work > file; git add .; git -c user.name=r -c user.email=r@example.com commit -qm work").await;
    refused(task.saved(&rig).await, "a patch cannot hold");
}

#[tokio::test]
async fn a_broken_clone_is_an_error_and_not_an_empty_result() {
    let rig = Rig::new();
    let task = rig.task().await;
    task.run("echo work > b.txt; rm -rf .git").await;
    refused(task.saved(&rig).await, "not a git repository");
}
