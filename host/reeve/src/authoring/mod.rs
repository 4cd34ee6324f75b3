//! Makes, builds and tests plugins, with no host.
