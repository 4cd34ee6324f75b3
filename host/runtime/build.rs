//! Lists the components in `plugins/dist`, for `src/builtins.rs` to embed.

use std::{collections::BTreeSet, env, error::Error, fs, path::Path};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=../../plugins/dist");
    let mut names = BTreeSet::new();
    for entry in fs::read_dir("../../plugins/dist")? {
        names.extend(entry?.file_name().to_string_lossy().strip_suffix(".wasm").map(str::to_owned));
    }
    let mut rows = String::new();
    for name in names {
        let path = |file| format!(r#"concat!(env!("CARGO_MANIFEST_DIR"), "/../../plugins/{file}")"#);
        let (manifest, component) = (path(format!("{name}/plugin.toml")), path(format!("dist/{name}.wasm")));
        rows += &format!("({name:?}, include_str!({manifest}), include_bytes!({component})),\n");
    }
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("builtins.rs"), format!("&[\n{rows}]"))?)
}
