//! Slack, against its stand-in.
