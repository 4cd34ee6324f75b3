//! What a command is, and all that it may touch.

use std::{
    collections::BTreeMap,
    io,
    os::fd::OwnedFd,
    path::{Path, PathBuf},
    time::Duration,
};

pub(crate) const SYSTEM_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

#[derive(Debug)]
pub struct Spec {
    /// The program is looked up in the command's own `PATH`.
    pub argv: Vec<String>,
    /// Visible only if it is under a listed path.
    pub cwd: PathBuf,
    /// An existing folder. It is writable, and is the command's `HOME`.
    pub home: PathBuf,
    pub writable: Vec<PathBuf>,
    /// Missing paths are skipped. None may lie in a writable folder.
    pub read_only: Vec<PathBuf>,
    /// Nothing is inherited from this process.
    pub env: BTreeMap<String, String>,
    pub timeout: Duration,
    /// Of longer output, the first and last halves of this many bytes are kept.
    pub max_output: usize,
    /// Empty if absent.
    pub stdin: Option<OwnedFd>,
    /// Merged with standard error into the result if absent.
    pub stdout: Option<OwnedFd>,
    /// Ports on the command's private 127.0.0.1 that the caller answers.
    pub listen: Vec<u16>,
}

impl Spec {
    pub fn shell(line: impl Into<String>, cwd: impl Into<PathBuf>, home: impl Into<PathBuf>) -> Self {
        // Models write for bash.
        let shell = if Path::new("/bin/bash").exists() { "/bin/bash" } else { "/bin/sh" };
        Self::program([shell.into(), "-c".into(), "--".into(), line.into()], cwd, home)
    }

    pub fn program(
        argv: impl IntoIterator<Item = impl Into<String>>,
        cwd: impl Into<PathBuf>,
        home: impl Into<PathBuf>,
    ) -> Self {
        Self {
            argv: argv.into_iter().map(Into::into).collect(),
            cwd: cwd.into(),
            home: home.into(),
            writable: Vec::new(),
            read_only: Vec::new(),
            env: BTreeMap::new(),
            timeout: Duration::from_secs(600),
            max_output: 64 * 1024,
            stdin: None,
            stdout: None,
            listen: Vec::new(),
        }
    }

    /// Makes paths absolute, and adds the home folder and the default environment.
    pub(crate) fn completed(mut self, private_tmp: bool) -> io::Result<Self> {
        if self.argv.is_empty() {
            return Err(io::Error::other("no program was named"));
        }
        let paths = self.writable.iter_mut().chain(&mut self.read_only);
        for path in paths.chain([&mut self.cwd, &mut self.home]) {
            *path = std::path::absolute(&path)?;
        }
        self.writable.push(self.home.clone());
        let tmp = if private_tmp { "/tmp".into() } else { self.home.join(".tmp") };
        if !private_tmp
            && let Err(error) = std::fs::create_dir(&tmp)
            && error.kind() != io::ErrorKind::AlreadyExists
        {
            return Err(about(&self.home, error));
        }
        for (name, value) in [
            ("HOME", &*self.home.to_string_lossy()),
            ("TMPDIR", &tmp.to_string_lossy()),
            ("PATH", SYSTEM_PATH),
            ("LANG", "C.UTF-8"),
            ("TERM", "dumb"),
            // git stops when its system-wide files exist and cannot be read.
            ("GIT_CONFIG_NOSYSTEM", "1"),
            ("GIT_ATTR_NOSYSTEM", "1"),
        ] {
            self.env.entry(name.into()).or_insert_with(|| value.into());
        }
        Ok(self)
    }
}

pub(crate) fn about(path: &Path, error: io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}
