//! Running a host: backups, its figures, its network and its end.

mod backups;
pub mod network;
mod proxies;
mod telemetry;

use crate::{devices::kit::*, rig::*};
use serde_json::{Value, json};
