//! The WebSocket inside which a daemon's link runs.

use super::Shared;
use crate::devices;
use axum::{
    extract::{State, WebSocketUpgrade, ws::Message},
    response::Response,
};
use futures_util::{SinkExt, TryStreamExt, future::ready};
use reeve_daemon::link::MAX_FRAME;
use std::io;

pub async fn upgrade(State(host): Shared, upgrade: WebSocketUpgrade) -> Response {
    upgrade.max_message_size(MAX_FRAME).max_frame_size(MAX_FRAME).on_upgrade(async move |socket| {
        let frames = socket
            .sink_map_err(io::Error::other)
            .with(|frame| ready(Ok(Message::Binary(frame))))
            .map_err(io::Error::other)
            .try_filter_map(|message| {
                ready(Ok(if let Message::Binary(frame) = message { Some(frame) } else { None }))
            });
        devices::serve_link(&host, frames).await;
    })
}
