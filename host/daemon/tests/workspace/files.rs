use crate::rig::*;
use anyhow::Result;
use reeve_daemon::workspace::*;
use reeve_protocol::{Blob, Output};
use std::{fs, os::unix::fs::symlink, thread};

pub async fn prepared(script: &str) -> (Rig, Task, Files) {
    let rig = Rig::new();
    let task = rig.task().await;
    sh(&task.dir(), script);
    let files = task.files().unwrap();
    (rig, task, files)
}

fn text(output: Result<Output>) -> Result<String> {
    let Output::Read { bytes, .. } = output? else { panic!() };
    Ok(String::from_utf8(bytes.0)?)
}

pub fn read(files: &Files, path: &str) -> Result<String> {
    text(files.read(&files.resolve(path)?, 0, u64::MAX))
}

pub fn write(files: &Files, path: &str, text: &str) -> Result<Output> {
    files.write(&files.resolve(path)?, text.as_bytes())
}

pub fn lines(output: Result<Output>) -> (Vec<String>, bool) {
    match output.unwrap() {
        Output::List { entries, more } => {
            (entries.iter().map(|e| format!("{} {}", e.kind, e.path)).collect(), more)
        }
        Output::Search { hits, more } => {
            (hits.iter().map(|h| format!("{}:{}:{}", h.path, h.line, h.text)).collect(), more)
        }
        other => panic!("{other:?}"),
    }
}

pub fn list(files: &Files, path: &str, depth: u32) -> Vec<String> {
    lines(files.list(&files.resolve(path).unwrap(), depth, &|_| true)).0
}

pub fn search(files: &Files, path: &str, pattern: &str) -> Vec<String> {
    lines(files.search(&files.resolve(path).unwrap(), pattern, &|_| true)).0
}

#[tokio::test]
async fn files_are_written_and_read_in_parts() {
    let (_rig, task, files) = prepared("echo old > run.sh; chmod 755 run.sh").await;
    write(&files, "new/目录/b.txt", "0123456789").unwrap();
    let path = files.resolve("new/目录/b.txt").unwrap();
    assert_eq!(files.read(&path, 2, 3).unwrap(), Output::Read { bytes: Blob(b"234".into()), size: 10 });
    assert_eq!(text(files.read(&path, u64::MAX, 3)).unwrap(), "");
    write(&files, "run.sh", "echo new").unwrap();
    assert_eq!(task.run("./run.sh; git status --short").await, "new\n?? new/\n?? run.sh");
    refused(read(&files, "absent"), "cannot read absent: No such file");
    refused(read(&files, "src"), "it is a folder");
    refused(write(&files, ".", ""), "it is a folder");
    refused(write(&files, "run.sh/below", ""), "Not a directory");
}

#[tokio::test]
async fn the_path_to_judge_is_where_links_lead() {
    let (_rig, task, files) = prepared(
        r#"ln -s ci docs; ln -s ../docs/build.yml src/harmless; ln -s ci/new.yml dangling; ln -s "$PWD/ci" src/absolute
        mkdir ci/deep; ln -s ci/deep deep"#,
    )
    .await;
    let absolute = task.dir().join("src/a.txt");
    for (asked, real) in [
        ("./src//a.txt", "src/a.txt"),
        (absolute.to_str().unwrap(), "src/a.txt"),
        ("/task/repo/src/a.txt", "src/a.txt"),
        ("/task/repo", ""),
        ("src/../ci/", "ci"),
        ("", ""),
        ("docs/build.yml", "ci/build.yml"),
        ("src/harmless", "ci/build.yml"),
        ("dangling", "ci/new.yml"),
        ("src/absolute/x", "ci/x"),
        ("deep/../x", "ci/x"),
        ("absent/../docs", "ci"),
    ] {
        assert_eq!(files.resolve(asked).unwrap().as_str(), real, "{asked}");
    }
    write(&files, "src/harmless", "through").unwrap();
    assert_eq!(task.run("test -L src/harmless; cat ci/build.yml").await, "through");
}

#[tokio::test]
async fn no_path_leaves_the_clone_or_enters_its_git_folder() {
    let (rig, task, files) =
        prepared("ln -s ../../../../secret out; ln -s .. up; ln -s .git meta; ln -s loop loop").await;
    symlink(&rig.top, task.dir().join("top")).unwrap();
    assert_eq!(sh(&task.dir(), "cat out top/secret"), "outside\noutside");
    let (absolute, sibling) = (rig.top.join("secret"), task.dir().join("../record.json"));
    let outside = [
        "..",
        "src/../../record.json",
        "out",
        "up/record.json",
        "top/secret",
        "/task/repo/../home",
        "/task/repository",
    ];
    for path in outside.into_iter().chain([&absolute, &sibling].map(|path| path.to_str().unwrap())) {
        refused(files.resolve(path), "outside the clone");
    }
    for path in [".git/config", "src/../.GIT/hooks/pre-commit", "meta/config", "src/.git"] {
        refused(files.resolve(path), "`.git` is closed");
    }
    refused(files.resolve("loop"), "more than 40 links");
    refused(files.resolve("a\0b"), "control character");
    refused(files.resolve(&"a/".repeat(65)), "folders deep");
    refused(files.resolve(&"a".repeat(5000)), "at most 4096");
    assert_eq!(search(&files, "", "outside|repositoryformat"), [""; 0]);
}

#[tokio::test]
async fn a_link_swapped_in_after_the_judgement_is_not_followed() {
    let (_rig, task, files) = prepared("mkdir docs; echo fine > docs/build.yml; echo fine > note").await;
    let [in_folder, file, folder] =
        ["docs/build.yml", "note", "docs"].map(|path| files.resolve(path).unwrap());
    assert_eq!(text(files.read(&in_folder, 0, 9)).unwrap(), "fine\n");
    sh(&task.dir(), "rm -r docs note; ln -s ci docs; ln -s ci/build.yml note");
    for path in [&in_folder, &file] {
        assert!(files.read(path, 0, 9).is_err() && files.write(path, b"changed").is_err(), "{path}");
    }
    assert_eq!(lines(files.search(&folder, "new", &|_| true)).0, [""; 0]);
    assert_eq!(lines(files.list(&folder, 1, &|_| true)).0, ["link docs"]);
    assert_eq!(read(&files, "ci/build.yml").unwrap(), "new\n");
}

#[tokio::test]
async fn links_swapped_during_calls_never_redirect_them() {
    let (rig, task, files) = prepared(
        "mkdir docs; echo fine > docs/secret; echo inside > ci/secret; ln -s ci inward; ln -s ../../../.. outward",
    )
    .await;
    let [path, folder] = ["docs/secret", "docs"].map(|path| files.resolve(path).unwrap());
    let at = |name| task.dir().join(name);
    thread::scope(|scope| {
        let calls = scope.spawn(|| {
            let (mut served, mut stopped) = (0, 0);
            while served < 300 || stopped < 300 {
                match text(files.read(&path, 0, 99)) {
                    Ok(text) => (served += 1, assert_eq!(text, "fine\n")).0,
                    Err(_) => stopped += 1,
                }
                let _ = files.write(&path, b"fine\n");
                if let Ok(Output::Search { hits, .. }) = files.search(&folder, "side", &|_| true) {
                    assert_eq!(hits, []);
                }
            }
        });
        for other in ["inward", "outward"].into_iter().cycle().take_while(|_| !calls.is_finished()) {
            for _ in 0..2 {
                let (here, exchange) = (rustix::fs::CWD, rustix::fs::RenameFlags::EXCHANGE);
                rustix::fs::renameat_with(here, at("docs"), here, at(other), exchange).unwrap();
            }
        }
    });
    assert_eq!(sh(&rig.top, "cat secret device/clones/tsk_1/clone/ci/secret"), "outside\ninside");
}

#[tokio::test]
async fn hard_links_pipes_and_devices_are_refused_without_waiting() {
    let (rig, task, files) =
        prepared("ln ../../../../secret hard; mkfifo pipe src/.gitignore; ln -s /dev/zero zero").await;
    refused(read(&files, "hard"), "more than one hard link");
    refused(write(&files, "hard", "changed"), "more than one hard link");
    refused(read(&files, "pipe"), "not a plain file");
    refused(write(&files, "pipe", "x"), "not a plain file");
    refused(read(&files, "zero"), "outside the clone");
    if sh(&task.dir(), "mknod null c 1 3 2>/dev/null && echo made || true") == "made" {
        refused(read(&files, "null"), "not a plain file");
    }
    assert_eq!(search(&files, "", "outside|one"), ["src/a.txt:1:one"]);
    assert!(list(&files, "", 1).contains(&"other pipe".into()));
    fs::remove_file(rig.top.join("secret")).unwrap();
    assert_eq!(read(&files, "hard").unwrap(), "outside\n");
}

#[tokio::test]
async fn listing_and_searching_skip_what_git_ignores_and_what_the_policy_hides() {
    let (_rig, _task, files) = prepared(
        r"mkdir -p target src/gen src/sub/gen; printf '\357\273\277/gen\r\n!keep.log\r\n' > src/.gitignore
        for file in target/t a.log src/keep.log src/b.log src/gen/g src/sub/gen/g; do echo needle > $file; done
        printf 'needle\0' > src/binary; printf '\357\273\277needle\r\nx\r\nneedle' > src/saved",
    )
    .await;
    assert_eq!(list(&files, ".", 1), ["file .gitignore", "folder ci", "folder src"]);
    let found =
        ["src/keep.log:1:needle", "src/saved:1:needle", "src/saved:3:needle", "src/sub/gen/g:1:needle"];
    assert_eq!(search(&files, "", "^needle$"), found);
    assert_eq!(search(&files, "src", "needle"), found);
    assert_eq!(search(&files, "a.log", "needle"), ["a.log:1:needle"]);
    assert_eq!(list(&files, "target", 1), ["file target/t"]);

    let (top, visible) = (files.resolve("").unwrap(), |path: &str| path.starts_with("src/sub/"));
    assert_eq!(lines(files.list(&top, 9, &visible)).0, ["folder src/sub/gen", "file src/sub/gen/g"]);
    assert_eq!(lines(files.search(&top, "needle", &visible)).0, ["src/sub/gen/g:1:needle"]);
    assert_eq!(lines(files.search(&files.resolve("src/saved").unwrap(), "needle", &visible)).0, [""; 0]);
    refused(files.search(&top, "(", &visible), "not a valid regular expression");
}

#[tokio::test]
async fn limits_cut_cleanly_and_say_so() {
    let (_rig, task, files) = prepared("mkdir many; cd many; seq 2000 | xargs touch; seq 200 > 1").await;
    let many = files.resolve("many").unwrap();
    let counts = || {
        [files.list(&many, 1, &|_| true), files.search(&many, ".", &|_| true)]
            .map(lines)
            .map(|(found, more)| (found.len(), more))
    };
    assert_eq!(counts(), [(MAX_ENTRIES, false), (MAX_HITS, false)]);
    write(&files, "many/x", "x").unwrap();
    assert_eq!(counts(), [(MAX_ENTRIES, true), (MAX_HITS, true)]);

    refused(write(&files, "big", &"x".repeat(MAX_WRITE + 1)), "limit of 8 MiB");
    fs::File::create(task.dir().join("big")).unwrap().set_len(1 << 36).unwrap();
    assert_eq!(read(&files, "big").unwrap().len() as u64, MAX_READ);
    for padding in ["", "a", "ab"] {
        write(&files, "wide", &format!("{padding}{0}回滚{0}", "汉".repeat(5000))).unwrap();
        assert_eq!(
            search(&files, "wide", "回滚"),
            [format!("wide:1:{}回滚{}", "汉".repeat(100), "汉".repeat(298))]
        );
    }
}
