//! Plugins made, built and tested with the real commands, outside this checkout.

mod commands;
mod conformance;
mod guide;
mod kit;
mod probes;
mod task;
