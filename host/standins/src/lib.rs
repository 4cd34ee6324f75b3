//! Strict loopback stand-ins for model providers and GitHub, for tests and the demo.
