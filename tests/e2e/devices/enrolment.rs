//! Invitations and revocation.

use super::{kit::*, remote::Remote};
use crate::{rig::*, scripts::run};

async fn names(world: &World) -> Vec<String> {
    let listed = json_lines(&world.cli(&["device", "list", "--json"]).await);
    listed.iter().map(|device| device["name"].as_str().unwrap().into()).collect()
}

#[tokio::test]
async fn an_invitation_admits_one_machine_in_time_and_to_its_own_host() {
    let (world, other) = (World::obedient(no_local_device()).await, World::obedient(no_local_device()).await);
    let [first, second] = ["first", "second"].map(|name| Remote::new(&world, name, POLICY, None));

    let invitation = world.cli(&["device", "invite", "--name", "first"]).await;
    first.join(&world, &invitation).await.unwrap();
    has(second.join(&world, &invitation).await.unwrap_err(), "unknown, used or expired");
    let expired = world.cli(&["device", "invite", "--minutes", "0"]).await;
    has(second.join(&world, &expired).await.unwrap_err(), "unknown, used or expired");
    let misdirected = world.cli(&["device", "invite", "--url", &other.url]).await;
    has(second.join(&world, &misdirected).await.unwrap_err(), "not the one that the device pinned");
    assert!(second.join(&world, "nonsense").await.is_err());

    assert_eq!((names(&world).await, names(&other).await), (vec!["first".into()], vec![]));
    assert!(!world.path("second/device/host.json").exists());
}

#[tokio::test]
async fn a_machine_that_has_only_joined_can_be_revoked_even_under_a_name_that_is_taken() {
    let world = World::obedient(no_local_device()).await;
    let _laptop = Remote::start(&world, "laptop", POLICY).await;
    let invitation = world.cli(&["device", "invite", "--name", "laptop"]).await;
    let twin = Remote::new(&world, "twin", POLICY, None);
    twin.join(&world, &invitation).await.unwrap();

    let name = names(&world).await.into_iter().find(|name| name != "laptop").unwrap();
    has(world.cli(&["device", "revoke", &name]).await, "Revoked");
    has(twin.join(&world, &invitation).await.unwrap_err(), "it was revoked");
    world.find("devices", |device| device["name"] == "laptop" && device["state"] == "online").await;
}

#[tokio::test]
async fn revoking_a_device_ends_its_work_and_keeps_it_out_until_it_is_invited_again() {
    let mut world = World::obedient(no_local_device()).await;
    let mut remote = Remote::start(&world, "laptop", POLICY).await;
    let marker = world.path("marker").display().to_string();
    let task = world.assign(1, &[run(&format!("{HELD} # {marker}"))]).await;
    let clone = world.held_in(&remote.dir).await;
    assert!(processes_with(&marker) > 0);

    world.cli(&["device", "revoke", "laptop"]).await;
    assert_eq!(processes_with(&marker), 0);
    until("its clone is removed", async || (!clone.exists()).then_some(())).await;
    assert!(!world.results_of(&task).await.contains("total 1"));
    until("it is told", async || remote.log(&world).contains("it was revoked").then_some(())).await;

    world.stop().await;
    world.up().await;
    remote.kill(&world).await;
    let expired = world.cli(&["device", "invite", "--minutes", "0"]).await;
    has(remote.join(&world, &expired).await.unwrap_err(), "it was revoked");
    let _remote = remote.enrolled(&world).await;
    has(world.results_of(&world.assign(2, &[run("echo $((6 * 7))")]).await).await, "42");
}

#[tokio::test]
async fn a_fresh_folder_replaces_the_local_device() {
    let mut world = World::obedient(Setup::default()).await;
    let old = world.list("devices").await.remove(0);
    has(world.try_cli(&["device", "revoke", id(&old)]).await.unwrap_err(), "a host's own device");
    world.stop().await;
    std::fs::rename(world.path(LOCAL), world.path("evidence")).unwrap();
    world.up().await;
    // On a shared store, the old one might be another host's.
    if world.database().is_some() {
        world.cli(&["device", "revoke", id(&old)]).await;
    }

    let devices = world.list("devices").await;
    assert_eq!(devices.len(), 2);
    for device in devices {
        assert_eq!(device["state"], if device["id"] == old["id"] { "revoked" } else { "online" });
    }
}
