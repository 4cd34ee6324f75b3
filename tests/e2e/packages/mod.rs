//! Signing, checking and fetching plugins.
