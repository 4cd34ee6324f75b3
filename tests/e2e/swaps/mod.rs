//! Components replaced while the host runs.
