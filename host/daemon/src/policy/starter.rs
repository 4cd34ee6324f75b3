use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

/// The cautious policy that `reeve init` writes. `workspace` is made into a legal name.
pub fn starter(
    workspace: &str,
    path: &Path,
    read_only: &[PathBuf],
    env: &BTreeMap<String, String>,
) -> String {
    let quoted = |text: &str| toml::Value::from(text).to_string();
    let legal = workspace.chars().map(|c| if c.is_ascii_alphanumeric() || c == '_' { c } else { '-' });
    let name =
        Some(legal.take(64).collect::<String>()).filter(|name| !name.is_empty()).unwrap_or("app".into());
    let read_only: String =
        read_only.iter().map(|path| format!("    {},\n", quoted(&path.to_string_lossy()))).collect();
    let key = |name: &str| match name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
        true => name.to_owned(),
        false => quoted(name),
    };
    let env: String =
        env.iter().map(|(name, value)| format!("{} = {}\n", key(name), quoted(value))).collect();
    let path = quoted(&path.to_string_lossy());
    format!(include_str!("starter.toml"), name = name, path = path, read_only = read_only, env = env)
}
