//! The link over real sockets, its parsers, key files, and users' TOML files.
