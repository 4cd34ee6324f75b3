//! The client against a strict server, in both wire formats.

mod failures;
mod llama;
mod prefixes;
mod repair;
mod rig;
mod settings;
mod streams;
mod strictness;
mod turns;
