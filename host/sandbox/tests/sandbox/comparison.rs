//! Each toolchain's ordinary commands give the same results inside the sandbox as outside. The projects'
//! tests use what real suites take from a machine: an account, localhost, terminals and the like.

use crate::bench::{Bench, success};
use reeve_sandbox::{Mode, Spec, Toolchains};
use std::{collections::BTreeMap, ffi::OsString, fs, process::Command};

const PROJECTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/projects");

fn owner() -> BTreeMap<OsString, OsString> {
    let tools =
        ["go", "gradle", "python", "node"].map(|name| format!("/opt/reeve-test/toolchains/{name}/bin"));
    let mut owner: BTreeMap<_, _> = std::env::vars_os().collect();
    owner.insert("PATH".into(), format!("{}:{}", std::env::var("PATH").unwrap(), tools.join(":")).into());
    owner
}

/// The lines that hold `mark` are the results. There must be `count` of them, the same in both places.
fn compare(project: Option<&str>, line: &str, mark: &str, count: usize) {
    let (mut bench, outside) = (Bench::new(Mode::Namespaces), Bench::new(Mode::Namespaces));
    // As under the default data folder.
    bench.clone = bench.clone.with_file_name(".local");
    fs::create_dir(&bench.clone).unwrap();
    for (project, clone) in project.iter().flat_map(|it| [(it, &bench.clone), (it, &outside.clone)]) {
        assert!(
            Command::new("cp")
                .arg("-r")
                .arg(format!("{PROJECTS}/{project}/."))
                .arg(clone)
                .status()
                .unwrap()
                .success()
        );
    }
    let Toolchains { read_only, env } = Toolchains::found_in(&owner(), &bench.clone);
    let line = format!("exec 2>&1; set -e; {line}");
    let mut plain = Command::new("bash");
    plain.args(["-c", &line]).current_dir(&outside.clone).env_clear().envs(&env);
    let plain = plain.env("HOME", &outside.home).env("LANG", "C.UTF-8").output().unwrap();
    let printed = String::from_utf8(plain.stdout).unwrap();
    assert!(plain.status.success(), "outside: {printed}");

    let confined = success(bench.finish(Spec { read_only, env, ..bench.in_task(&line) }));
    let results = |output: &str| {
        let lines = output.lines().filter(|line| line.contains(mark));
        // Times differ.
        let mut lines: Vec<_> = lines.map(|line| line.replace(|c: char| c.is_ascii_digit(), "")).collect();
        lines.sort();
        lines
    };
    assert_eq!(results(&printed).len(), count, "{printed}");
    assert_eq!(results(&confined), results(&printed), "{confined}");
}

#[test]
#[ignore = "needs user namespaces and the toolchains of .ci/needs"]
fn maven() {
    let plugins = "resources compiler surefire";
    // Debian's repository has one version of each plugin, which is the highest of its folders.
    let line = format!(
        r#"cp -rL /usr/share/maven-repo ~/repository || true
        set -- $(for name in {plugins}; do
            echo org.apache.maven.plugins:maven-$name-plugin:$(ls ~/repository/org/apache/maven/plugins/maven-$name-plugin | sort -V | tail -1)
        done)
        mvn -B --offline -Dmaven.repo.local=$HOME/repository $1:testResources $2:testCompile $3:test"#
    );
    compare(Some("java"), &line, "Tests run: 4, Failures: 0, Errors: 0, Skipped: 0", 2);
}

#[test]
#[ignore = "needs user namespaces and the toolchains of .ci/needs"]
fn gradle() {
    compare(Some("java"), "gradle --offline --no-daemon -g ~/.gradle test", "PASSED", 4);
}

#[test]
#[ignore = "needs user namespaces and the toolchains of .ci/needs"]
fn pip_uv_and_poetry() {
    let line =
        "python3 -m venv env; env/bin/pip --disable-pip-version-check check; env/bin/python -m unittest -v
        uv run --offline python -m unittest -v; rm -r .venv
        poetry install; poetry run python -m unittest -v";
    compare(Some("python"), line, "... ok", 15);
}

#[test]
#[ignore = "needs user namespaces and the toolchains of .ci/needs"]
fn npm_pnpm_and_yarn() {
    let line = "export npm_config_update_notifier=false YARN_DISABLE_SELF_UPDATE_CHECK=true
        for tool in npm pnpm yarn; do $tool install --offline; $tool test | sed 's/^ok /passed /'; done";
    compare(Some("node"), line, "passed ", 15);
}

#[test]
#[ignore = "needs user namespaces and the toolchains of .ci/needs"]
fn go() {
    compare(Some("go"), "go test -v ./...", "--- PASS", 3);
}

#[test]
#[ignore = "needs user namespaces"]
fn cargo() {
    let line = r#"cargo init --lib --name machine; echo 'fn main() {}' > build.rs
        printf '%s\n' '/// ```' '/// machine::listen();' '/// ```' \
            'pub fn listen() { std::net::TcpListener::bind("localhost:0").unwrap(); }' >> src/lib.rs
        cargo test"#;
    compare(None, line, "test result: ok. 1 passed", 2);
}
