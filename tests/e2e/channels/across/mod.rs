//! Work that crosses channels.
