//! The independent reader that `.ci/needs/calendar.sh` installs.

use super::rig::lines;
use reeve_runtime::Received;
use std::{
    collections::BTreeMap,
    io::Write,
    process::{Command, Stdio},
};

fn read(file: &str, range: [&str; 2]) -> Vec<String> {
    let mut python = Command::new("/opt/reeve-test/calendar/bin/python");
    python.args(["-c", include_str!("reader.py")]).args(range).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut python = python.spawn().expect("run `.ci/run install`");
    python.stdin.take().unwrap().write_all(file.as_bytes()).unwrap();
    let output = python.wait_with_output().unwrap();
    assert!(output.status.success());
    serde_json::from_slice(&output.stdout).unwrap()
}

/// Each occurrence that only one of the two has, with how many more we have of it.
pub fn differences(ours: &Received, file: &str, range: [&str; 2]) -> Vec<(String, i32)> {
    let mut counts = BTreeMap::<String, i32>::new();
    for (found, sign) in [(lines(ours), 1), (read(file, range), -1)] {
        found.into_iter().for_each(|line| *counts.entry(line).or_default() += sign);
    }
    counts.into_iter().filter(|(_, count)| *count != 0).collect()
}
