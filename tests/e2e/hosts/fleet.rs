//! Hosts that share only their configuration, their secrets and a database, behind a load balancer.

use super::switch::{Switch, is_ready};
use crate::{postgres::Postgres, rig::*};
use reeve_store::Db;
use rustix::process::{Pid, Signal, kill_process};
use std::fs;
use tokio::process::Child;

const TOKEN: &str = "dummy-token-of-all-hosts";

pub struct Fleet {
    pub hosts: Vec<Host>,
    /// Its URL is the balancer's.
    pub world: World,
    pub balancer: Switch,
    /// With none, the store is embedded.
    pub postgres: Option<Postgres>,
}

pub struct Host {
    pub port: u16,
    pub process: Option<Child>,
    pub way_to_the_database: Option<Switch>,
}

pub fn signal(process: &Child, signal: Signal) {
    if let Some(id) = process.id() {
        kill_process(Pid::from_raw(id.try_into().unwrap()).unwrap(), signal).unwrap();
    }
}

impl Fleet {
    /// It starts no host.
    pub async fn around(mut world: World, count: usize, postgres: Option<Postgres>) -> Self {
        warm_cache().await;
        world.use_database(postgres.as_ref().map(Postgres::url).as_deref());
        let mut hosts = Vec::new();
        for number in 0..count {
            let (port, mut way) = (free_port(), None);
            if let Some(server) = &postgres {
                let switch = way.insert(Switch::to(vec![server.port]).await);
                let url = server.url().replace(&server.port.to_string(), &switch.port.to_string());
                world.write(&format!("host{number}.url"), &url);
            }
            let config = world.read("reeve.toml").replace("127.0.0.1:0", &format!("127.0.0.1:{port}"));
            let config = config.replace("\"data\"", &format!("\"host{number}\""));
            world.write(
                &format!("host{number}.toml"),
                &config.replace("database.url", &format!("host{number}.url")),
            );
            hosts.push(Host { port, process: None, way_to_the_database: way });
        }
        let balancer = Switch::to(hosts.iter().map(|host| host.port).collect()).await;
        world.url = format!("http://127.0.0.1:{}", balancer.port);
        world.http = reqwest::Client::builder()
            .no_proxy()
            .tls_certs_only([])
            .pool_max_idle_per_host(0)
            .build()
            .unwrap();
        world.write("data/api.token", TOKEN);
        world.env.extend([("REEVE_TOKEN".into(), TOKEN.into()), ("REEVE_URL".into(), world.url.clone())]);
        Self { hosts, world, balancer, postgres }
    }

    /// Returns at once. A host that finds its database down exits, and needs this again.
    pub fn revive(&mut self, number: usize) {
        let process = &mut self.hosts[number].process;
        if process.as_mut().is_none_or(|process| process.try_wait().unwrap().is_some()) {
            let log = fs::File::options()
                .create(true)
                .append(true)
                .open(self.world.path(&format!("host{number}.log")));
            let (mut command, log) = (self.world.command(), log.unwrap());
            command
                .args(["--config", &format!("host{number}.toml"), "up"])
                .stdout(log.try_clone().unwrap())
                .stderr(log);
            *process = Some(command.spawn().unwrap());
        }
    }

    pub async fn up(&mut self, number: usize) {
        until("the host is ready", async || {
            self.revive(number);
            is_ready(self.hosts[number].port).await.filter(|is_ready| *is_ready)
        })
        .await;
    }

    pub async fn until_they_are(&self, count: usize) {
        until("all hosts know of each other", async || {
            for _ in 0..self.hosts.len() {
                (self.world.get("status").await["hosts"] == count).then_some(())?;
            }
            Some(())
        })
        .await;
    }

    pub fn url(&self, number: usize) -> String {
        format!("http://127.0.0.1:{}", self.hosts[number].port)
    }

    pub fn log(&self, number: usize) -> String {
        self.world.read(&format!("host{number}.log"))
    }

    pub async fn db(&self) -> Db {
        Db::open(self.world.store().await, Box::new(|_| ())).await.unwrap()
    }
}

impl Drop for Fleet {
    fn drop(&mut self) {
        for number in (0..self.hosts.len()).filter(|_| std::thread::panicking()) {
            eprintln!("The log of host {number}:\n{}", reeve_core::text::tail(&self.log(number), 6000));
        }
    }
}
