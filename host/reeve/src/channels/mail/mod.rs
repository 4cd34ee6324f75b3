//! A channel's mailbox.

use super::Channel;
use crate::{host::Host, plugins::Section};
use anyhow::{Result, bail};
use std::{convert::Infallible, sync::Arc};

pub struct Account;

impl Account {
    pub fn new(section: &mut Section<'_>) -> Result<Self> {
        Err(section.error("plugin", "this host has no mail"))
    }

    pub async fn listen(&self, _: &Arc<Host>, _: &Arc<Channel>) -> Result<Infallible> {
        bail!("this host has no mail")
    }

    pub async fn send(&self, _: &Host, _: &str) -> Result<String, reeve_runtime::ChannelError> {
        Err(reeve_runtime::ChannelError::Refused("this host has no mail".into()))
    }
}
