//! Samples, what a process uses, and the rows of the report.

use std::{
    fs,
    path::PathBuf,
    time::{Duration, Instant},
};

/// What a ratio should come to.
pub enum Target {
    AtLeast(f64),
    AtMost(f64),
}

pub fn row(work: &str, reeve: String, beside: String, figure: f64, target: Target) {
    let (goal, is_met) = match target {
        Target::AtLeast(least) => (format!("≥ {least}"), figure >= least),
        Target::AtMost(most) => (format!("≤ {most}"), figure <= most),
    };
    let verdict = if is_met { "met" } else { "MISSED" };
    println!("| {work} | {reeve} | {beside} | {figure:.2} | {goal} | {verdict} |");
}

/// With three digits.
pub fn shown(time: Duration) -> String {
    let (value, unit) = match time.as_secs_f64() {
        seconds if seconds >= 1.0 => (seconds, "s"),
        seconds if seconds >= 1e-3 => (seconds * 1e3, "ms"),
        seconds => (seconds * 1e6, "µs"),
    };
    format!("{value:.*} {unit}", usize::from(value < 100.0) + usize::from(value < 10.0))
}

pub fn percentile(times: &[Duration], percent: usize) -> Duration {
    let mut sorted = times.to_vec();
    sorted.sort();
    sorted[(sorted.len() * percent).div_ceil(100) - 1]
}

pub fn median(times: &[Duration]) -> Duration {
    percentile(times, 50)
}

pub async fn timed(work: impl Future<Output = ()>) -> Duration {
    let began = Instant::now();
    work.await;
    began.elapsed()
}

/// A file that `.ci/bench` has installed.
pub fn peer(path: &str) -> PathBuf {
    PathBuf::from(std::env::var_os("REEVE_PEERS").expect("run this with .ci/slow bench")).join(path)
}

fn family(process: u32) -> Vec<u32> {
    let threads = fs::read_dir(format!("/proc/{process}/task")).into_iter().flatten().flatten();
    let lists: Vec<_> =
        threads.flat_map(|thread| fs::read_to_string(thread.path().join("children"))).collect();
    let children = lists.iter().flat_map(|list| list.split_whitespace());
    children.flat_map(|child| family(child.parse().unwrap())).chain([process]).collect()
}

/// The resident memory of a process and all below it, in megabytes.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
pub struct Memory {
    /// PSS: a page that two of them share, such as one of their program's, counts once.
    pub held: f64,
    /// RSS, as `ps` shows it: such a page counts for each.
    pub summed: f64,
}

impl Memory {
    pub fn of(process: u32) -> Self {
        let read = |process| fs::read_to_string(format!("/proc/{process}/smaps_rollup"));
        let accounts: Vec<_> = family(process).into_iter().flat_map(read).collect();
        let total = |name: &str| {
            let kilobytes = |account: &String| -> Option<f64> {
                account.split_once(name)?.1.split_whitespace().next()?.parse().ok()
            };
            accounts.iter().filter_map(kilobytes).sum::<f64>() * 1024.0 / 1e6
        };
        Self { held: total("\nPss:"), summed: total("\nRss:") }
    }
}

/// Of all of a process's threads, in the kernel too.
pub fn processor_time(process: u32) -> Duration {
    let stat = fs::read_to_string(format!("/proc/{process}/stat")).unwrap();
    let user_and_system = stat.rsplit_once(')').unwrap().1.split_whitespace().skip(11).take(2);
    Duration::from_millis(10 * user_and_system.map(|ticks| ticks.parse::<u64>().unwrap()).sum::<u64>())
}

/// Waits until a process uses under 3% of a core, for two seconds on end.
pub async fn rest(process: u32) {
    loop {
        let before = processor_time(process);
        tokio::time::sleep(Duration::from_secs(2)).await;
        if processor_time(process) - before < Duration::from_millis(60) {
            return;
        }
    }
}
