//! An ordered key-value store with conditional commits.
