//! The configuration and the policy that a new installation starts with.

use super::{Config, DEFAULT_LISTEN, user_folder};
use anyhow::{Context, Result, ensure};
use reeve_daemon::{policy::Policy, private_file};
use reeve_models::{Provider, USUAL_PROVIDERS};
use std::{
    path::{Path, PathBuf},
    process::Command,
};

const POLICY_FILE: &str = "policy.toml";

/// The provider whose usual key is in the environment.
pub fn provider_at_hand() -> Option<Provider> {
    reeve_models::usual_provider(|name| std::env::var(name).ok())
}

pub fn usual_keys() -> String {
    USUAL_PROVIDERS.map(|provider| provider.key_variable).join(", ")
}

/// Writes `file`, and a policy for the current repository beside it. Returns what it chose, for a person.
pub fn write(file: &Path, provider: Provider) -> Result<String> {
    ensure!(!file.exists(), "{} exists already; edit it, or remove it to start afresh", file.display());
    let file = std::path::absolute(file)?;
    let folder = file.parent().context("the configuration needs a file name")?;
    private_file::create_dir(folder).with_context(|| format!("cannot make {}", folder.display()))?;
    let Provider { title, api, url, key_variable: key, router, worker } = provider;
    let mut chosen = vec![format!("Wrote {}: {title}, with the key in {key}.", file.display())];

    let policy = folder.join(POLICY_FILE);
    let mut device = format!("[device]\npolicy = \"{POLICY_FILE}\"");
    if policy.exists() {
        chosen.push(format!("Kept {}.", policy.display()));
    } else if let Some(repository) = current_repository() {
        let name = repository.file_name().unwrap_or_default().to_string_lossy();
        let toolchains = reeve_sandbox::propose_toolchains();
        let text = reeve_daemon::policy::starter(&name, &repository, &toolchains.read_only, &toolchains.env);
        private_file::write(&policy, text.as_bytes())?;
        chosen.push(format!("Wrote {}:", policy.display()));
        chosen.push(format!(
            "  Members' tasks work in private clones of {}, with no network.",
            repository.display()
        ));
        chosen.push("  What they publish arrives there as branches. Your checkout is never changed.".into());
        chosen.extend(
            toolchains.read_only.iter().map(|path| format!("  Commands may read {}.", path.display())),
        );
    } else {
        device = format!("# {}", device.replace('\n', "\n# "));
        chosen
            .push("This folder is in no git repository, so tasks get no files until a device joins.".into());
    }
    let data_dir = toml::Value::from(user_folder(dirs::data_dir())?.to_string_lossy().as_ref());
    let text = format!(
        include_str!("starter.toml"),
        listen = DEFAULT_LISTEN,
        data_dir = data_dir,
        api = api,
        url = url,
        key = key,
        router = router,
        worker = worker,
        device = device
    );
    private_file::write(&file, text.as_bytes())?;
    Ok(chosen.join("\n"))
}

/// Whoever starts Reeve in a second repository expects tasks to work on that one.
pub fn note_on_current_repository(config: &Config) -> Option<String> {
    let (file, here) = (config.policy.as_ref()?, current_repository()?.canonicalize().ok()?);
    // A broken policy is the daemon's to report.
    let policy = Policy::load(file).ok()?;
    let mut known =
        policy.settings().workspaces.values().filter_map(|workspace| workspace.path.canonicalize().ok());
    (!known.any(|path| path.starts_with(&here) || here.starts_with(&path))).then(|| {
        format!(
            "Tasks cannot work on {}: it is no workspace in {}. Add it there, with rules for it.",
            here.display(),
            file.display()
        )
    })
}

fn current_repository() -> Option<PathBuf> {
    let output = Command::new("git").args(["rev-parse", "--show-toplevel"]).output().ok()?;
    let path = String::from_utf8(output.stdout).ok().filter(|_| output.status.success())?;
    Some(path.trim_end_matches('\n').into())
}
