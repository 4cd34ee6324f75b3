//! From nothing to a working host: `init`, `doctor`, schemas, completions, units and `SETUP.md`.

mod apparmor;
mod doctor;
mod doctor_channels;
mod guide;
mod init;
pub mod kit;
mod schemas;
mod shell;
mod wizard;
