//! Components, loaded and called through the real runtime.

mod channels;
mod committed;
mod frozen;
mod limits;
mod loading;
mod manifests;
mod process;
mod rules;
mod standard_loop;
mod support;
mod wat;
mod workspace;
