//! The daemon, as a host and as its owner meet it.
