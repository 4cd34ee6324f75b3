//! Runs one command under the operating system's confinement.
