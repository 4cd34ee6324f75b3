//! A real PostgreSQL server of a test's own, on loopback. `.ci/needs/postgres.sh` installs it.

use std::{
    fs,
    net::TcpListener,
    os::unix::{
        fs::{PermissionsExt, chown},
        process::CommandExt,
    },
    path::PathBuf,
    process::Command,
    sync::atomic::{AtomicU32, Ordering::Relaxed},
};
use tempfile::TempDir;

/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65534;

pub struct Postgres {
    pub port: u16,
    folder: TempDir,
}

impl Postgres {
    pub fn start() -> Self {
        let server = Self { port: free_port(), folder: TempDir::new().unwrap() };
        if is_root() {
            chown(server.folder.path(), Some(NOBODY), Some(NOBODY)).unwrap();
        }
        server.run("initdb", &["--no-sync", "--auth=trust", "--username=postgres", "--pgdata=data"]);
        let settings =
            format!("port = {}\nlisten_addresses = '127.0.0.1'\nunix_socket_directories = ''", server.port);
        server.install("postgresql.conf", settings.as_bytes());
        server.up();
        server
    }

    pub fn url(&self) -> String {
        format!("postgres://postgres@127.0.0.1:{}/postgres", self.port)
    }

    /// A file in its data folder.
    pub fn install(&self, name: &str, bytes: &[u8]) {
        let path = self.folder.path().join("data").join(name);
        fs::write(&path, bytes).unwrap();
        fs::set_permissions(&path, fs::Permissions::from_mode(0o600)).unwrap();
        if is_root() {
            chown(path, Some(NOBODY), Some(NOBODY)).unwrap();
        }
    }

    pub fn up(&self) {
        self.run("pg_ctl", &["start", "--wait", "--pgdata=data", "--log=log"]);
    }

    /// With no checkpoint, so that the next start must recover from the log.
    pub fn crash(&self) {
        self.run("pg_ctl", &["stop", "--wait", "--pgdata=data", "--mode=immediate"]);
    }

    fn command(&self, name: &str) -> Command {
        let mut command = Command::new(program(name));
        if is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        command.current_dir(self.folder.path());
        command
    }

    fn run(&self, name: &str, arguments: &[&str]) {
        let output = self.command(name).args(arguments).output().unwrap();
        let log = fs::read_to_string(self.folder.path().join("log")).unwrap_or_default();
        assert!(output.status.success(), "{name}: {}\n{log}", String::from_utf8_lossy(&output.stderr));
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        let _ = self.command("pg_ctl").args(["stop", "--pgdata=data", "--mode=immediate"]).output();
    }
}

fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

/// Debian keeps the server's programs off the path.
fn program(name: &str) -> PathBuf {
    let versions = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    versions
        .map(|version| version.path().join("bin").join(name))
        .find(|path| path.exists())
        .unwrap_or(name.into())
}

pub fn sql(url: &str, statement: &str) -> String {
    let output = Command::new(program("psql")).args([url, "-XAtq", "-c", statement]).output().unwrap();
    assert!(output.status.success(), "{statement}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim().into()
}

/// For a server that cannot say which port it took. It is below those that the system gives out for
/// port 0, so that no other test gets it before that server listens.
pub fn free_port() -> u16 {
    static TRIED: AtomicU32 = AtomicU32::new(0);
    let next = || 10_000 + ((std::process::id() * 100 + TRIED.fetch_add(1, Relaxed)) % 20_000) as u16;
    let mut ports = std::iter::repeat_with(next).take(20_000);
    ports.find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok()).unwrap()
}
