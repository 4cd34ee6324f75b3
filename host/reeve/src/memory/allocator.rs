//! Keeps glibc's allocator to one pool.
//!
//! By default each thread has its own. The store's cache is filled by whichever thread reads, so in time
//! every pool grows to the cache's size, and none gives that back.

use std::{env, os::unix::process::CommandExt, process::Command};

const POOLS: &str = "MALLOC_ARENA_MAX";

/// glibc reads the setting only when a program starts, so this one starts again in the same process.
pub fn restart_with_one_pool() {
    if cfg!(target_env = "gnu")
        && env::var_os(POOLS).is_none()
        && let Ok(program) = env::current_exe()
    {
        let error = Command::new(program).args(env::args_os().skip(1)).env(POOLS, "1").exec();
        eprintln!("warning: cannot set {POOLS}, so Reeve will use more memory: {error}");
    }
}
