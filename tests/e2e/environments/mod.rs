//! From `reeve init` to a task that can run the tests. Every registry here is a folder served on loopback.

mod commands;
mod kit;
mod toolchains;
