//! Running a host: backups, its figures, its network and its end.

mod backups;
pub mod network;
mod proxies;
mod telemetry;

use crate::{devices::kit::*, rig::*};
use serde_json::{Value, json};

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_host_raises_its_limit_on_open_files() {
    let world = World::prepare(no_local_device(), async |_| Default::default()).await;
    let (usual, mut limited) = (world.command(), tokio::process::Command::new("prlimit"));
    limited.envs(usual.as_std().get_envs().filter_map(|(name, value)| Some((name, value?))));
    limited.arg("--nofile=256:2000").arg(usual.as_std().get_program()).arg("up");
    let mut host = limited.stdout(std::process::Stdio::null()).kill_on_drop(true).spawn().unwrap();
    until("the host is up", async || world.path("data/address").exists().then_some(())).await;
    let limits = std::fs::read_to_string(format!("/proc/{}/limits", host.id().unwrap())).unwrap();
    has(Vec::from_iter(limits.split_whitespace()).join(" "), "Max open files 2000 2000");
    terminate(&mut host).await;
}
