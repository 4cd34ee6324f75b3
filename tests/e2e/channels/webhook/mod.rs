//! The generic webhook.
