//! Real hosts, daemons, components, sandboxes and git. The model is scripted, and GitHub is a stand-in.

mod architecture;
mod colleague;
mod devices;
mod first_run;
mod health;
mod main_job;
mod memory;
mod restarts;
mod rig;
mod scripts;
mod webhooks;
