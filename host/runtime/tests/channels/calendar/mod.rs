//! The `calendar` component.

mod agenda;
mod bad_input;
mod generated;
mod reader;
mod rig;
mod samples;
mod series;
mod zones;
