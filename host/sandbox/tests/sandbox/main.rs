//! The sandbox, seen from a command inside it and from the machine outside.
#![cfg(target_os = "linux")]

mod bench;
mod confinement;
mod lifetime;
mod running;
mod toolchains;
mod users;
