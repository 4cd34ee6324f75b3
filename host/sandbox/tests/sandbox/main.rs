//! The sandbox, seen from a command inside it and from the machine outside.
#![cfg(target_os = "linux")]

mod apparmor;
mod bench;
mod comparison;
mod confinement;
mod lifetime;
mod limits;
mod running;
mod tasks;
mod toolchains;
mod users;
