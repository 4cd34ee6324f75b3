//! Compiles components, and links each to what its world may import.

use crate::{
    LoadError, World,
    bindings::{capabilities, log, service},
    clock::Clock,
    error::one_line,
    host::Host,
    limits::{COMPONENT_BYTES, MIB},
};
use std::{io, path::Path, sync::Arc};
use wasmtime::{
    Cache, CacheConfig, Config, Engine,
    component::{Component, HasSelf, InstancePre, Linker},
};

/// Loads components. Clones share one engine.
#[derive(Clone)]
pub struct Runtime {
    engine: Engine,
    cache: Cache,
    pub(crate) clock: Arc<Clock>,
}

impl Runtime {
    /// Keeps compiled components in `cache`, which processes may share. They hold machine code:
    /// whoever can write there can run code in the host.
    pub fn new(cache: &Path) -> io::Result<Self> {
        let mut folder = CacheConfig::new();
        // wasmtime deletes whatever it does not recognise in its folder.
        folder.with_directory(std::path::absolute(cache)?.join("wasmtime"));
        let cache = Cache::new(folder).map_err(|error| io::Error::other(format!("{error:#}")))?;
        let mut config = Config::new();
        config.cache(Some(cache.clone())).epoch_interruption(true).wasm_backtrace_max_frames(None);
        // By default each instance reserves 4 GiB of address space, which `ulimit -v` forbids.
        config
            .memory_reservation(0)
            .memory_reservation_for_growth(4 * MIB as u64)
            .memory_guard_size(64 << 10);
        let engine = Engine::new(&config).map_err(|error| io::Error::other(format!("{error:#}")))?;
        Ok(Self { clock: Arc::new(Clock::start(engine.clone())?), engine, cache })
    }

    /// How many loads were spared a compilation.
    pub fn cache_hits(&self) -> usize {
        self.cache.cache_hits()
    }

    /// Blocks, for seconds if the cache misses.
    pub(crate) fn compile(&self, world: World, bytes: &[u8]) -> Result<InstancePre<Host>, LoadError> {
        check_header(bytes)?;
        let component = Component::from_binary(&self.engine, bytes)
            .map_err(|error| unfit("it is not a valid component", &error))?;
        self.check_exports(world, &component)?;
        self.linker(world)
            .and_then(|linker| linker.instantiate_pre(&component))
            .map_err(|error| unfit(&format!("it imports what a {world} does not get"), &error))
    }

    fn check_exports(&self, world: World, component: &Component) -> Result<(), LoadError> {
        let own = match world {
            World::Filter => "filtering",
            World::Channel => "translating",
            World::Worker => "stepping",
            World::Tool => "calling",
        };
        let needed = [own, "setup"].map(|interface| format!("reeve:plugin/{interface}@0.1.0"));
        let Some(missing) =
            needed.iter().find(|name| component.get_export_index(None, name.as_str()).is_none())
        else {
            return Ok(());
        };
        let shape = component.component_type();
        let exports: Vec<_> = shape.exports(&self.engine).map(|(name, _)| name).collect();
        Err(LoadError::Unfit(format!(
            "it is not a {world}: it lacks the export `{missing}`, and exports [{}]. Build it for the world \
             `reeve:plugin/{world}@0.1.0`",
            one_line(&exports.join(", "))
        )))
    }

    fn linker(&self, world: World) -> wasmtime::Result<Linker<Host>> {
        let mut linker = Linker::new(&self.engine);
        wasmtime_wasi::p2::add_to_linker_async(&mut linker)?;
        log::add_to_linker::<_, HasSelf<_>>(&mut linker, |host| host)?;
        match world {
            World::Channel => service::add_to_linker::<_, HasSelf<_>>(&mut linker, |host| host)?,
            World::Tool => capabilities::add_to_linker::<_, HasSelf<_>>(&mut linker, |host| host)?,
            World::Filter | World::Worker => {}
        }
        Ok(linker)
    }
}

fn check_header(bytes: &[u8]) -> Result<(), LoadError> {
    Err(LoadError::Unfit(if bytes.len() > COMPONENT_BYTES {
        format!("it is larger than {} MiB", COMPONENT_BYTES / MIB)
    } else if bytes.starts_with(b"\0asm\x01\0\0\0") {
        "it is a core module, not a component: wrap it with `wasm-tools component new`".into()
    } else if !bytes.starts_with(b"\0asm") {
        "it is not a WebAssembly file".into()
    } else {
        return Ok(());
    }))
}

pub(crate) fn unfit(what: &str, cause: &wasmtime::Error) -> LoadError {
    LoadError::Unfit(format!("{what}: {}", one_line(&format!("{cause:#}"))))
}
