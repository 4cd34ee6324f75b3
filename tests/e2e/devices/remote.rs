//! A daemon that joins by invitation, as one on another machine does.

use crate::rig::*;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use std::{fs, process::Stdio};
use tokio::process::{Child, Command};

pub struct Remote {
    pub name: String,
    /// Its device's folder, within the world's.
    pub dir: String,
    namespace: Option<String>,
    pub daemon: Option<Child>,
}

impl Remote {
    pub fn new(world: &World, name: &str, policy: &str, namespace: Option<&str>) -> Self {
        world.write_policy(&format!("{name}/policy.toml"), policy);
        let namespace = namespace.map(Into::into);
        Self { name: name.into(), dir: format!("{name}/device"), namespace, daemon: None }
    }

    /// Invited, joined and running.
    pub async fn start(world: &World, name: &str, policy: &str) -> Self {
        Self::new(world, name, policy, None).enrolled(world).await
    }

    pub async fn enrolled(self, world: &World) -> Self {
        self.enrolled_as(world, &["--shared"]).await
    }

    pub async fn enrolled_as(mut self, world: &World, whose: &[&str]) -> Self {
        let invitation = world.cli(&[&["device", "invite", "--name", &self.name], whose].concat()).await;
        self.join(world, &invitation).await.unwrap();
        self.run(world).await;
        self
    }

    /// `reeve daemon`, with neither the host's configuration nor its secrets.
    fn command(&self, world: &World, arguments: &[&str]) -> Command {
        let mut command = world.bare_command();
        if let Some(namespace) = &self.namespace {
            let (plain, mut inside) = (command.as_std(), Command::new("ip"));
            inside.args(["netns", "exec", namespace]).arg(plain.get_program());
            inside.env_clear().envs(plain.get_envs().filter_map(|(name, value)| Some((name, value?))));
            inside.current_dir(world.path("")).stdin(Stdio::null()).kill_on_drop(true);
            command = inside;
        }
        command.arg("daemon").args(arguments).args(["--dir", &self.dir]);
        command
    }

    pub async fn join(&self, world: &World, invitation: &str) -> Result<String, String> {
        printed(self.command(world, &["join", invitation.trim()]).output().await.unwrap())
    }

    pub fn log(&self, world: &World) -> String {
        world.read(&format!("{}/daemon.log", self.name))
    }

    /// Returns at once.
    pub fn spawn(&mut self, world: &World) {
        let log = fs::File::create(world.path(&format!("{}/daemon.log", self.name))).unwrap();
        let mut command = self.command(world, &["run", "--policy", &format!("{}/policy.toml", self.name)]);
        self.daemon = Some(command.stderr(log).spawn().unwrap());
    }

    pub async fn run(&mut self, world: &World) {
        self.spawn(world);
        let mut daemon = self.daemon.take().unwrap();
        until("the device is online", async || {
            assert!(daemon.try_wait().unwrap().is_none(), "the daemon ended: {}", self.log(world));
            world
                .list("devices")
                .await
                .into_iter()
                .find(|it| it["name"] == self.name && it["state"] == "online")
        })
        .await;
        self.daemon = Some(daemon);
    }

    /// As `kill -9` does.
    pub async fn kill(&mut self, world: &World) {
        self.daemon.take().unwrap().kill().await.unwrap();
        world.find("devices", |device| device["name"] == self.name && device["state"] != "online").await;
    }

    /// The daemon stands still, and its commands go on.
    pub async fn sleep(&self, world: &World) {
        self.signal(Signal::STOP);
        world.find("devices", |device| device["name"] == self.name && device["state"] == "offline").await;
    }

    pub fn wake(&self) {
        self.signal(Signal::CONT);
    }

    fn signal(&self, signal: Signal) {
        let process = self.daemon.as_ref().unwrap().id().unwrap();
        kill_process(Pid::from_raw(process.try_into().unwrap()).unwrap(), signal).unwrap();
    }

    pub async fn id(&self, world: &World) -> Value {
        world.find("devices", |device| device["name"] == self.name).await["id"].clone()
    }
}
