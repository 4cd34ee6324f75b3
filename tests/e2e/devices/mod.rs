//! The device has the last word.
