//! Set-up and its snapshots.
