//! A task's share of memory, disk and processors.

use crate::bench::{Bench, benches, failure, success};
use reeve_sandbox::{Exceeded, Limits, Mode, Spec};
use std::process::Command;

const MIB: u64 = 1 << 20;

fn limited(bench: &Bench, line: &str, change: impl FnOnce(&mut Limits)) -> Spec {
    let mut spec = bench.in_task(line);
    change(&mut spec.limits);
    spec
}

/// `dd` keeps its buffer while it waits to write it.
fn hold(mib: u64) -> String {
    format!("dd if=/dev/zero bs={mib}M count=1 | (head -c 1 > /dev/null; echo ready; sleep 60)")
}

/// It ends by itself after 200 MiB.
fn write_to(file: &str) -> String {
    format!("for n in $(seq 200); do head -c 1M /dev/zero >> {file}; sleep 0.05; done")
}

#[test]
fn of_a_task_past_its_memory_the_largest_command_is_stopped() {
    for bench in benches() {
        let spec = |line: &str| limited(&bench, line, |limits| limits.memory = 100 * MIB);
        let small = bench.start(spec(&hold(40)));
        let large = bench.finish(spec(&hold(80)));
        assert_eq!((large.code, large.timed_out), (None, false));
        assert_eq!(large.exceeded, Some(Exceeded::Memory(100 * MIB)));
        small.killer().kill();
        assert_eq!(small.wait_blocking().exceeded, None);
    }
}

#[test]
#[ignore = "needs perl"]
fn memory_that_processes_share_counts_once() {
    for bench in benches() {
        let line = r#"perl -e '$text = "x"; $text x= 30e6; fork; fork; fork; sleep 1; 1 while wait > 0'"#;
        success(bench.finish(limited(&bench, line, |limits| limits.memory = 100 * MIB)));
    }
}

#[test]
#[ignore = "needs user namespaces"]
fn files_in_memory_count_too() {
    let bench = Bench::new(Mode::Namespaces);
    let line = "head -c 60M /dev/zero > /dev/shm/file; sleep 60";
    let finished = bench.finish(limited(&bench, line, |limits| limits.memory = 50 * MIB));
    assert_eq!(finished.exceeded, Some(Exceeded::Memory(50 * MIB)));
}

#[test]
fn a_task_past_its_disk_is_stopped_and_can_tidy_up() {
    for bench in benches() {
        let run = |line: &str| bench.finish(limited(&bench, line, |limits| limits.disk = 8 * MIB));
        for file in ["in-clone", "$TMPDIR/file"] {
            let finished = run(&write_to(file));
            assert_eq!((finished.code, finished.exceeded), (None, Some(Exceeded::Disk(8 * MIB))));
            let tidied = run(&format!("sleep 0.3; rm {file}"));
            assert_eq!((tidied.code, tidied.exceeded), (Some(0), None));
        }
    }
}

#[test]
fn space_cannot_be_taken_without_writing() {
    for bench in benches() {
        assert!(failure(bench.run("fallocate -l 1M file")).contains("not supported"));
        bench.succeeds("fallocate --posix -l 1M file");
    }
}

#[test]
#[ignore = "needs user namespaces and unshare"]
fn on_a_small_disk_a_writer_is_stopped_short_of_the_reserve() {
    let Some(disk) = std::env::var_os("SMALL_DISK") else {
        let folder = tempfile::tempdir_in("/var/tmp").unwrap();
        let line =
            r#"mount -t tmpfs -o size=100m small "$SMALL_DISK" && exec "$0" --ignored on_a_small_disk"#;
        let mut unshare = Command::new("unshare");
        unshare.args(["--user", "--map-root-user", "--mount", "sh", "-c", line]);
        let output = unshare.arg(std::env::current_exe().unwrap()).env("SMALL_DISK", folder.path()).output();
        let report = String::from_utf8(output.unwrap().stdout).unwrap();
        return assert!(report.contains("1 passed"), "{report}");
    };
    let bench = Bench::new(Mode::Namespaces);
    let spec = |line: &str| Spec::shell(line, &disk, &disk);
    let idle = bench.start(spec("echo ready; sleep 600"));
    let writer = bench.finish(spec(&format!("head -c 85M /dev/zero > file; {}", write_to("file"))));
    assert_eq!((writer.code, writer.exceeded), (None, Some(Exceeded::Reserve)));
    let space = rustix::fs::statvfs(&*disk).unwrap();
    assert!(space.f_bavail * space.f_frsize > 4 * MIB);
    success(bench.finish(spec("sleep 0.2; rm file")));
    idle.killer().kill();
    assert_eq!(idle.wait_blocking().exceeded, None);
}

#[test]
fn a_task_keeps_to_its_processors_at_a_lower_priority() {
    let own = rustix::process::getpriority_process(None).unwrap();
    for bench in benches() {
        let line = "nproc; taskset -c 0-1023 nproc; nice";
        let output = success(bench.finish(limited(&bench, line, |limits| limits.cpus = 1)));
        assert_eq!(output, format!("1\n1\n{}\n", (own + 5).min(19)));
    }
}
