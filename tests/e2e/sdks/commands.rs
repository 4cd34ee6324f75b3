//! What `new`, `build` and `test` say when something is wrong.

use super::kit::{Plugin, outcome, reeve, says};
use std::fs;
use tempfile::TempDir;

const LUNCH: &str = "[[cases]]\nname = 'lunch'\ncheck.event.text = 'lunch'\n";

/// With a component that was built some other way, and no source.
fn prebuilt(kind: &str, builtin: &str) -> Plugin {
    let plugin = Plugin::new("mine", kind, "python");
    fs::remove_file(plugin.folder.join("plugin.py")).unwrap();
    fs::write(plugin.folder.join("plugin.wasm"), reeve_runtime::builtins()[builtin].bytes).unwrap();
    plugin
}

#[test]
fn new_refuses_odd_names_and_overwrites_nothing() {
    let parent = TempDir::new().unwrap();
    let new =
        |name, kind, lang| outcome(&mut reeve(parent.path(), &["new", name, "--kind", kind, "--lang", lang]));
    for name in ["../up", "a/b", "Quiet", "1st", "", "a\"b"] {
        says(&new(name, "filter", "rust").unwrap_err(), "a plugin's name is");
    }
    says(&new("mine", "tool", "c").unwrap_err(), "no template for a tool in c");
    assert_eq!(fs::read_dir(parent.path()).unwrap().count(), 0);

    new("mine", "Filter", "Python").unwrap();
    let source = parent.path().join("mine/plugin.py");
    fs::write(&source, "my work").unwrap();
    says(&new("mine", "filter", "python").unwrap_err(), "cannot make the folder mine");
    assert_eq!(fs::read_to_string(source).unwrap(), "my work");
}

#[test]
fn a_first_filter_fits_on_a_screen() {
    for (language, source) in
        [("rust", "src/lib.rs"), ("python", "plugin.py"), ("ts", "plugin.ts"), ("c", "plugin.c")]
    {
        let plugin = Plugin::new("mine", "filter", language);
        assert!(fs::read_to_string(plugin.folder.join(source)).unwrap().lines().count() <= 42, "{language}");
    }
}

#[test]
fn a_missing_toolchain_is_named_with_the_command_that_installs_it() {
    for (language, words) in [
        ("rust", "rustc is missing: install Rust from https://rustup.rs, then run `rustup target add"),
        ("python", "componentize-py is missing: run `pip install componentize-py=="),
        ("typescript", "jco is missing: run `npm install --global @bytecodealliance/jco@"),
        ("c", "clang is missing: run `apt-get install clang lld wasi-libc"),
    ] {
        let plugin = Plugin::new("mine", "filter", language);
        for verb in ["build", "test"] {
            let mut command = reeve(&plugin.folder, &[verb]);
            says(
                &outcome(command.env("PATH", &plugin.folder).env_remove("REEVE_WASM_RUSTC")).unwrap_err(),
                words,
            );
        }
    }
}

#[test]
fn the_advised_versions_are_the_tested_ones() {
    let advice = [
        include_str!("../../../host/reeve/src/authoring/toolchains.rs"),
        include_str!("../../../docs/sdks.md"),
    ];
    let package: serde_json::Value =
        serde_json::from_str(include_str!("../../../sdk/typescript/package.json")).unwrap();
    let jco = format!("jco@{}`", package["devDependencies"]["@bytecodealliance/jco"].as_str().unwrap());
    let python = include_str!("../../../sdk/python/requirements-dev.txt").lines().next().unwrap();
    for text in advice {
        says(text, &jco);
        says(text, python);
    }
    says(include_str!("../../../docs/plugin-guide.md"), python);
}

#[test]
#[ignore = "needs clang"]
fn test_builds_what_has_changed_and_a_failed_build_keeps_the_component() {
    let plugin = Plugin::new("mine", "filter", "c");
    fs::remove_dir_all(plugin.folder.join(".reeve")).unwrap();
    says(&plugin.run("test").unwrap(), "Building mine");
    assert!(!plugin.run("test").unwrap().contains("Building"));

    plugin.edit("plugin.c", "\"lunch\"", "\"dinner\"");
    says(&plugin.run("test").unwrap_err(), "mine: 3 passed, 1 failed");

    let before = plugin.component();
    plugin.edit("plugin.c", "return true;", "return ture;");
    let said = plugin.run("build").unwrap_err();
    says(&said, "undeclared identifier 'ture'");
    says(&said, "cannot build mine: clang failed");
    assert_eq!(plugin.component(), before);

    plugin.write("plugin.py", "");
    says(&plugin.run("build").unwrap_err(), "has both plugin.py and plugin.c");
}

#[test]
fn a_component_from_any_language_is_tested_as_it_is() {
    let plugin = prebuilt("filter", "rules");
    says(&plugin.run("build").unwrap_err(), "no source that Reeve can build");
    let cases = format!("{LUNCH}expect.verdict = 'pass'\n");
    says(&plugin.test_with(&cases).unwrap(), "mine: 1 passed");
    says(&plugin.test_with(&format!("\u{feff}{}", cases.replace('\n', "\r\n"))).unwrap(), "mine: 1 passed");
    says(&prebuilt("filter", "worker").test_with(&cases).unwrap_err(), "mine is refused: it is not a filter");
}

#[test]
fn faulty_and_failing_cases_say_why() {
    let plugin = prebuilt("filter", "rules");
    for (cases, words) in [
        (format!("{LUNCH}expect.verdict = 'drop'"), r#"mine: `verdict` is "pass", not "drop""#),
        (format!("{LUNCH}expect.verdikt = 'pass'"), "`verdikt` is null"),
        (format!("{LUNCH}expect = {{}}"), "the case cannot fail"),
        (format!("{LUNCH}check.event.txet = ''\nexpect.verdict = 'pass'"), "did you mean `text`?"),
        (format!("{LUNCH}call.name = 'a'\nexpect.verdict = 'pass'"), "give one of"),
        (
            "[[cases]]\nname = 'a'\ncall.name = 'a'\nexpect.failed = true".into(),
            "a filter's case has `check`",
        ),
        (
            format!("settings.words = 1\n{LUNCH}expect.verdict = 'pass'"),
            "cases.toml:1: settings.words: want array",
        ),
        ("cases = []".into(), "holds no cases"),
    ] {
        says(&plugin.test_with(&cases).unwrap_err(), words);
    }
}

#[test]
fn a_tool_is_held_to_its_manifest_and_to_the_requests_of_its_case() {
    let plugin = prebuilt("tool", "workspace");
    let test = |requests: &str| {
        let call = "call = { name = 'run', arguments.command = 'make' }";
        plugin.test_with(&format!(
            "[[cases]]\nname = 'a'\n{call}\nexpect.failed = false\nrequests = [{requests}]"
        ))
    };
    says(&test("{}").unwrap_err(), "add it to `needs`");
    plugin.edit("plugin.toml", r#"["read"]"#, r#"["read", "write", "run", "http", "publish"]"#);
    test("{ expect.command = 'make' }").unwrap();
    says(&test("").unwrap_err(), "`requests` has no answer for");
    says(&test("{ expect.command = 'ls' }").unwrap_err(), r#"`command` is "make", not "ls""#);
    says(&test("{}, { expect.action = 'read' }").unwrap_err(), r#"it never asked for {"action":"read"}"#);
    plugin.edit("plugin.toml", r#"["capabilities"]"#, "[]");
    says(&test("{}").unwrap_err(), "it imports `capabilities`");
}

#[test]
#[ignore = "needs a rustc for WebAssembly"]
fn a_channel_is_held_to_its_manifests_credentials() {
    let plugin = Plugin::from_template("channel", "rust");
    plugin.edit("plugin.toml", "token = ", "key = ");
    let said = plugin.test_with("[[cases]]\nname = 'a'\ndeliver = {}\nrequests = [{}]\nexpect.receipt = ''");
    says(&said.unwrap_err(), "the manifest has no credential `token`");
}
