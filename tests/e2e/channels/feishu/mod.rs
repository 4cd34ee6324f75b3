//! Feishu, against its stand-in.
