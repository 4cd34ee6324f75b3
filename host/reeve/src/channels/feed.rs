//! Fetches a channel's document.

use super::Channel;
use crate::{host::Host, plugins::Section};
use anyhow::{Result, bail};
use std::{convert::Infallible, sync::Arc};

pub struct Source;

impl Source {
    pub fn new(section: &mut Section<'_>) -> Result<Self> {
        Err(section.error("plugin", "this host has no feeds"))
    }

    pub async fn listen(&self, _: &Arc<Host>, _: &Arc<Channel>) -> Result<Infallible> {
        bail!("this host has no feeds")
    }
}
