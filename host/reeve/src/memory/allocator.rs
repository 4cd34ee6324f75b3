//! Keeps glibc's allocator from holding what the host has freed.
//!
//! By default each thread has its own pool. The store's cache is filled by whichever thread reads, so in
//! time every pool grows to the cache's size. mimalloc and jemalloc held more in the simulated year.

use std::{env, os::unix::process::CommandExt, process::Command};

const VARIABLE: &str = "GLIBC_TUNABLES";
/// Larger caches of small blocks spare the threads most turns at the one pool's lock.
const SETTINGS: &str = "glibc.malloc.arena_max=1:glibc.malloc.tcache_count=100";

/// glibc reads its settings only when a program starts, so this one starts again in the same process.
pub fn restart_with_one_pool() {
    if cfg!(target_env = "gnu")
        && env::var_os(VARIABLE).is_none()
        && let Ok(program) = env::current_exe()
    {
        let error = Command::new(program).args(env::args_os().skip(1)).env(VARIABLE, SETTINGS).exec();
        eprintln!("warning: cannot set {VARIABLE}, so Reeve will use more memory: {error}");
    }
}

/// By itself, glibc gives back only the end of its pool.
#[allow(unsafe_code)]
pub(super) fn release_freed_pages() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it takes no pointer, and touches only memory that is free.
    unsafe {
        libc::malloc_trim(0);
    }
}
