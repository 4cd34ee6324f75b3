//! Real toolchains work inside, with what is proposed for them and nothing more.

use crate::bench::{Bench, benches, failure, success};
use reeve_sandbox::{Spec, Toolchains, propose_toolchains};
use std::{
    fs,
    os::unix::fs::{PermissionsExt, symlink},
    path::Path,
};

fn spec_with(toolchains: &Toolchains, bench: &Bench, line: &str) -> Spec {
    let mut spec = bench.spec(line);
    spec.read_only = toolchains.read_only.clone();
    spec.env.extend(toolchains.env.clone());
    spec
}

fn prints(line: &str, expected: &str) {
    let toolchains = propose_toolchains();
    for bench in benches() {
        let output = success(bench.finish(spec_with(&toolchains, &bench, line)));
        assert!(output.contains(expected), "{output}");
    }
}

fn write(path: &Path, text: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, text).unwrap();
    fs::set_permissions(path, fs::Permissions::from_mode(0o700)).unwrap();
}

#[test]
fn cargo_tests_a_crate_with_a_dependency_from_the_owners_cache() {
    // Building this workspace has put itoa in the cache.
    let line = r#"set -e; cargo init --lib --name trial; echo 'itoa = "1"' >> Cargo.toml
        echo '#[test] fn works() { assert_eq!(itoa::Buffer::new().format(7), "7") }' > src/lib.rs
        cargo test --lib"#;
    prints(line, "1 passed");
}

#[test]
fn git_commits_clones_and_bundles() {
    let line = "set -e; git init -q; echo text > file; git add .
        git -c user.name=lead -c user.email=lead@example.com commit -qm first
        git bundle create $HOME/bundle HEAD; git clone -q . $HOME/copy; git -C $HOME/copy log --format=%s";
    prints(line, "first\n");
}

#[test]
#[ignore = "needs python3"]
fn python_runs_with_a_virtual_environment_and_subprocesses() {
    let line = r#"python3 -m venv --without-pip env && env/bin/python -c '
import asyncio, shutil, sqlite3, ssl, subprocess, tempfile
shutil.copy2("env/pyvenv.cfg", tempfile.mkdtemp())
asyncio.run(asyncio.sleep(0))
print(subprocess.check_output(["echo", "from python"]))'"#;
    prints(line, "from python");
}

#[test]
#[ignore = "needs node and npm"]
fn npm_runs_a_script() {
    let line = r#"echo '{"scripts": {"test": "node test.js"}}' > package.json
        echo 'console.log(require("child_process").execSync("echo $((6 * 7))") + "")' > test.js; npm test"#;
    prints(line, "42\n");
}

#[test]
fn a_toolchain_under_the_home_folder_is_found_without_its_credentials() {
    for bench in benches() {
        let home = &bench.outside;
        let node = home.join(".nvm/versions/node/v22");
        write(&node.join("bin/node"), &format!("#!/bin/sh\necho {}\n", node.display()));
        write(&home.join(".cargo/bin/cargo"), "#!/bin/sh\necho cargo\n");
        write(&home.join(".cargo/registry/CACHEDIR.TAG"), "");
        write(&home.join(".cargo/config.toml"), "[registry]\ntoken = 'dummy'\n");
        let owner = [("HOME".into(), home.into()), ("PATH".into(), node.join("bin").into())];
        let toolchains = Toolchains::found_in(&owner.into(), home);
        let output = success(bench.finish(spec_with(&toolchains, &bench, "cargo && node")));
        assert_eq!(output, format!("cargo\n{}\n", node.display()));
        for file in
            [".cargo/config.toml", ".cargo/credentials.toml", ".npmrc", ".nvm/versions/node/v22/etc/npmrc"]
        {
            write(&home.join(file), "dummy");
            failure(bench.finish(spec_with(&toolchains, &bench, &format!("cat $OUTSIDE/{file}"))));
        }
    }
}

#[test]
fn tools_are_found_through_links_and_shims_without_their_settings() {
    for bench in benches() {
        let home = &bench.outside;
        let (jdk, maven) = (home.join(".sdkman/java/21"), home.join(".asdf/installs/maven/3"));
        write(&jdk.join("bin/java"), "#!/bin/sh\ncat $JAVA_HOME/release\n");
        write(&jdk.join("release"), "java\n");
        symlink("21", jdk.with_file_name("current")).unwrap();
        write(&maven.join("bin/mvn"), "#!/bin/sh\ncat $(dirname $0)/../boot/jar\n");
        write(&maven.join("bin/m2.conf"), "");
        write(&maven.join("boot/jar"), "maven\n");
        write(&maven.join("conf/settings.xml"), "dummy");
        write(&home.join("shims/mvn"), "");
        write(&home.join("shims/asdf"), &format!("#!/bin/sh\necho {}/bin/$2\n", maven.display()));
        write(&home.join(".local/bin/uv"), "#!/bin/sh\ncat $SSL_CERT_FILE\n");
        write(&home.join(".local/bin/deploy"), "dummy");
        write(&home.join("authority.pem"), "authority\n");
        write(&home.join("client.pem"), "-----BEGIN PRIVATE KEY-----");
        let owner = [
            ("PATH", std::env::join_paths([home.join("shims"), home.join(".local/bin")]).unwrap().into()),
            ("JAVA_HOME", jdk.with_file_name("current")),
            ("SSL_CERT_FILE", home.join("authority.pem")),
            ("PIP_CERT", home.join("client.pem")),
        ];
        let toolchains =
            Toolchains::found_in(&owner.map(|(name, path)| (name.into(), path.into())).into(), home);
        let output = success(bench.finish(spec_with(&toolchains, &bench, "java && mvn && uv")));
        assert_eq!(output, "java\nmaven\nauthority\n");
        for file in [".asdf/installs/maven/3/conf/settings.xml", ".local/bin/deploy", "client.pem"] {
            failure(bench.finish(spec_with(&toolchains, &bench, &format!("cat $OUTSIDE/{file}"))));
        }
    }
}
