//! Keeps glibc's allocator from holding what the host has freed.
//!
//! By default each thread has its own pool. The store's cache is filled by whichever thread reads, so in
//! time every pool grows to the cache's size. In the simulated year, mimalloc and jemalloc held more,
//! and so did larger caches for glibc's threads.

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

/// By itself, glibc gives back only the end of its pool.
#[allow(unsafe_code)]
pub(super) fn release_freed_pages() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it takes no pointer, and touches only memory that is free.
    unsafe {
        libc::malloc_trim(0);
    }
}
