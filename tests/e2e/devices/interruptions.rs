//! The link, the host or the daemon fails while a command runs.

use super::{kit::*, remote::Remote};
use crate::{rig::*, scripts::*};
use std::{fs, process::Command};

/// A network namespace, joined to this one by a pair of virtual interfaces.
struct Cable {
    name: String,
    /// This end's.
    address: String,
}

fn ip(line: &str) -> Result<String, String> {
    printed(Command::new("ip").args(line.split(' ')).output().unwrap())
}

impl Cable {
    fn lay() -> Self {
        // From the range that is set aside for tests of networks, and apart from other runs.
        let process = std::process::id();
        let (network, first) = (format!("198.18.{}", process / 64 % 256), process % 64 * 4);
        let cable = Self { name: format!("reeve{process}"), address: format!("{network}.{}", first + 1) };
        let Self { name, address } = &cable;
        for line in [
            format!("netns add {name}"),
            format!("link add {name} type veth peer name far netns {name}"),
            format!("address add {address}/30 dev {name}"),
            format!("link set {name} up"),
            format!("-n {name} address add {network}.{}/30 dev far", first + 2),
            format!("-n {name} link set lo up"),
        ] {
            ip(&line).unwrap();
        }
        cable.set("up");
        cable
    }

    fn set(&self, state: &str) {
        ip(&format!("-n {} link set far {state}", self.name)).unwrap();
    }
}

impl Drop for Cable {
    fn drop(&mut self) {
        let _ = (ip(&format!("link delete {}", self.name)), ip(&format!("netns delete {}", self.name)));
    }
}

async fn assert_ran_once(world: &World, remote: &Remote, task: &str) {
    assert_eq!(world.results_of(task).await.matches("total 1").count(), 1);
    world.settle().await;
    assert_eq!(world.posted().iter().filter(|(_, text)| text.contains("total 1")).count(), 1);
    assert_eq!(world.commands_begun(&remote.dir, task).await, 1);
    assert_eq!((world.list("devices").await.len(), world.list("tasks").await.len()), (1, 1));
}

#[tokio::test]
#[ignore = "needs root and iproute2"]
async fn a_cable_pulled_mid_command_gives_one_execution_one_result_and_one_device() {
    let cable = Cable::lay();
    warm_cache().await;
    let script = with_worker(obey);
    let mut world =
        World::prepare(no_local_device(), move |request| std::future::ready(script(request))).await;
    let listen = format!("{}:0", cable.address);
    world.write("reeve.toml", &world.read("reeve.toml").replace("127.0.0.1:0", &listen));
    world.up().await;
    let remote = Remote::new(&world, "laptop", POLICY, Some(&cable.name)).enrolled(&world).await;
    let task = world.assign(1, &[run(HELD)]).await;
    let clone = world.held_in(&remote.dir).await;

    // No packet tells either end, so each must notice the silence. The command ends meanwhile.
    cable.set("down");
    fs::write(clone.join("go"), "").unwrap();
    assert_eq!(world.waiting_for(&task, "device").await["name"], "laptop");
    until("the daemon notices", async || remote.log(&world).contains("not connected").then_some(())).await;
    cable.set("up");
    assert_ran_once(&world, &remote, &task).await;
}

#[tokio::test]
async fn a_host_killed_mid_command_rejoins_it() {
    let mut world = World::obedient(no_local_device()).await;
    let remote = Remote::start(&world, "laptop", POLICY).await;
    let task = world.assign(1, &[run(HELD)]).await;
    let clone = world.held_in(&remote.dir).await;

    world.kill().await;
    world.up().await;
    let renewed = async || world.audited(&remote.dir, &["--event", "granted"]).await.get(1).map(drop);
    until("the host has a new grant", renewed).await;
    fs::write(clone.join("go"), "").unwrap();
    assert_ran_once(&world, &remote, &task).await;
}

#[tokio::test]
async fn a_command_that_ends_while_the_host_is_down_delivers_its_result() {
    let mut world = World::obedient(no_local_device()).await;
    let remote = Remote::start(&world, "laptop", POLICY).await;
    let task = world.assign(1, &[run(HELD)]).await;
    let clone = world.held_in(&remote.dir).await;

    world.kill().await;
    fs::write(clone.join("go"), "").unwrap();
    until("the command has ended", async || {
        world
            .audited(&remote.dir, &["--event", "finished"])
            .await
            .into_iter()
            .find(|it| it["action"] == "run")
    })
    .await;
    world.up().await;
    assert_ran_once(&world, &remote, &task).await;
}

#[tokio::test]
async fn a_daemon_killed_mid_command_says_that_the_outcome_is_unknown() {
    let world = World::obedient(no_local_device()).await;
    let mut remote = Remote::start(&world, "laptop", POLICY).await;
    let task = world.assign(1, &[run(HELD), run("echo in all $(wc -l < runs)")]).await;
    let clone = world.held_in(&remote.dir).await;

    remote.kill(&world).await;
    fs::write(clone.join("go"), "").unwrap();
    remote.run(&world).await;
    let results = world.results_of(&task).await;
    has(&results, "It was not run again");
    has(&results, "in all 1");
    assert_eq!(world.commands_begun(&remote.dir, &task).await, 2);
}
