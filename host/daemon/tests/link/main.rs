//! The link over real sockets, its parsers, key files, and users' TOML files.

mod admission;
mod calls;
mod https;
mod keys;
mod parsers;
mod rig;
mod toml_file;
