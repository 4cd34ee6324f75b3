//! Real hosts, daemons, components, sandboxes and git. The model is scripted, and GitHub is a stand-in.

mod access;
mod architecture;
mod channels;
mod colleague;
mod devices;
mod first_run;
mod health;
mod main_job;
mod mcp;
mod memory;
mod operations;
mod packages;
mod panel;
mod restarts;
mod rig;
mod scripts;
mod sdks;
mod setup;
mod swaps;
mod webhooks;
