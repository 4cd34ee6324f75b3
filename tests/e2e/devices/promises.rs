//! `docs/security.md` names a test for each promise.

use std::{fs, path::Path};

fn sources(folder: &Path) -> String {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let read = |path: &Path| match path.extension() {
        _ if path.is_dir() => sources(path),
        Some(extension) if extension == "rs" => fs::read_to_string(path).unwrap(),
        _ => String::new(),
    };
    paths.map(|path| read(&path)).collect()
}

#[test]
fn every_promise_names_tests_that_exist() {
    let top = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let sources = sources(&top.join("host")) + &sources(&top.join("tests"));
    let page = include_str!("../../../docs/security.md");
    let promises = page.split("\n## ").find(|section| section.starts_with("Promises")).unwrap();
    let rows = promises.lines().filter(|line| line.starts_with("| ") && *line != "| Promise | Test |");
    let names: Vec<_> = rows.flat_map(|row| row.rsplit('|').nth(1).unwrap().split(',')).collect();
    assert!(!names.is_empty());
    let is_test = |name: &str| {
        sources.match_indices(&format!("fn {}(", name.trim_matches([' ', '`']))).any(|(at, _)| {
            let above = sources.split_at(at).0.rsplit("\n\n").next().unwrap();
            above.contains("#[test]") || above.contains("#[tokio::test")
        })
    };
    assert_eq!(names.into_iter().filter(|name| !is_test(name)).collect::<Vec<_>>(), [""; 0]);
}
