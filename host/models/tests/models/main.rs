//! The client against a strict server, in both wire formats.

mod concessions;
mod failures;
mod llama;
mod parameters;
mod prefixes;
mod repair;
mod rig;
mod settings;
mod streams;
mod strictness;
mod turns;
