//! Prepares a clone's dependencies before the model starts.

use super::{Device, admission::Admitted, jobs::Job};
use crate::workspace::Checkout;
use anyhow::{Result, bail};
use reeve_protocol::Output;
use std::sync::Arc;

impl Device {
    pub(super) async fn set_up(
        self: &Arc<Self>,
        _job: &Arc<Job>,
        _admitted: &Admitted,
        _checkout: &Checkout,
        _again: bool,
    ) -> Result<Output> {
        bail!("this device runs no set-up")
    }
}
