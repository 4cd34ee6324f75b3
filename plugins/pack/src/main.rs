//! `pack NAME MODULE COMPILER`, from the repository's root. `plugins/build` calls it.

mod record;

use std::{env, error::Error, fs, path::Path};
use wit_component::ComponentEncoder;

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<_> = env::args().skip(1).collect();
    let [name, module, compiler] = &arguments[..] else {
        return Err("usage: pack NAME MODULE COMPILER".into());
    };
    let root = Path::new(".");
    let component = ComponentEncoder::default().validate(true).module(&fs::read(module)?)?.encode()?;
    let path = record::component(root, name);
    fs::write(&path, &component)?;
    fs::write(path.with_extension("sum"), format!("{}compiler {compiler}\n", record::digests(root, name)?))?;
    println!("{name}: {} KB", component.len() / 1000);
    Ok(())
}
