//! Finds the owner's toolchains. Only folders of programs and libraries are proposed, never a whole
//! tool's home, since credentials are kept beside them and may be saved there later.

use crate::spec::SYSTEM_PATH;
use std::{
    collections::BTreeMap,
    ffi::OsString,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

/// What a policy must list for the owner's toolchains to work in the sandbox.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Toolchains {
    pub read_only: Vec<PathBuf>,
    pub env: BTreeMap<String, String>,
}

/// Asking a program where it lives sees through the shims of pyenv, nvm, asdf and their like.
const PREFIXES: [(&str, &[&str], &[&str]); 3] = [
    ("python3", &["-I", "-c", "import sys; print(sys.base_prefix)"], &["bin", "lib", "lib64", "include"]),
    ("node", &["-p", "path.resolve(process.execPath, '../..')"], &["bin", "lib", "include"]),
    ("go", &["env", "GOROOT"], &["bin", "lib", "pkg", "src", "go.env", "VERSION"]),
];

pub fn propose_toolchains() -> Toolchains {
    Toolchains::found_in(&std::env::vars_os().collect())
}

impl Toolchains {
    /// The toolchains of a user whose environment is `owner`.
    pub fn found_in(owner: &BTreeMap<OsString, OsString>) -> Self {
        let variable = |name: &str| owner.get(&OsString::from(name)).map(PathBuf::from);
        let home_of = |name, default| variable(name).or_else(|| Some(variable("HOME")?.join(default)));
        let mut found = Self::default();
        if let Some(rustup) = home_of("RUSTUP_HOME", ".rustup")
            && found.add(&rustup, &["toolchains", "settings.toml", "update-hashes"])
        {
            found.set("RUSTUP_HOME", &rustup);
        }
        if let Some(cargo) = home_of("CARGO_HOME", ".cargo") {
            found.add_cargo(&cargo);
        }
        // cargo's git library stops when this file exists and cannot be read.
        found.add_settings("/etc".as_ref(), "gitconfig");
        for (program, arguments, parts) in PREFIXES {
            let mut command = Command::new(program);
            command.args(arguments).env_clear().envs(owner).current_dir("/").stdin(Stdio::null());
            let Some(answer) = command.output().ok().filter(|answer| answer.status.success()) else {
                continue;
            };
            let prefix = PathBuf::from(String::from_utf8_lossy(&answer.stdout).trim());
            if prefix.is_absolute()
                && !["/", "/usr", "/usr/local"].iter().any(|system| prefix == Path::new(system))
            {
                found.add(&prefix, parts);
            }
        }
        let programs = found.read_only.iter().filter(|path| path.ends_with("bin"));
        let path: String = programs.map(|folder| format!("{}:", folder.display())).collect();
        found.env.insert("PATH".into(), path + SYSTEM_PATH);
        found
    }

    fn add_cargo(&mut self, cargo: &Path) {
        self.add(cargo, &["bin"]);
        // It may name the mirror that the cache came from.
        self.add_settings(cargo, "config.toml");
        if self.add(cargo, &["registry"]) {
            self.set("CARGO_HOME", cargo);
            self.env.insert("CARGO_NET_OFFLINE".into(), "true".into());
        }
    }

    /// Adds a file unless it shows any sign of holding a credential.
    fn add_settings(&mut self, folder: &Path, name: &str) {
        let signs = ["token", "secret", "password", "key", "auth", "header", "@", "[env", "env."];
        if std::fs::read_to_string(folder.join(name))
            .is_ok_and(|text| !signs.iter().any(|sign| text.to_lowercase().contains(sign)))
        {
            self.add(folder, &[name]);
        }
    }

    /// Says whether any of the parts exists.
    fn add(&mut self, folder: &Path, parts: &[&str]) -> bool {
        let before = self.read_only.len();
        for path in parts.iter().map(|part| folder.join(part)) {
            if path.exists() && !self.read_only.contains(&path) {
                self.read_only.push(path);
            }
        }
        self.read_only.len() > before
    }

    fn set(&mut self, name: &str, path: &Path) {
        self.env.insert(name.into(), path.to_string_lossy().into());
    }
}
