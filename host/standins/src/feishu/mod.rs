//! A stand-in for Feishu.
