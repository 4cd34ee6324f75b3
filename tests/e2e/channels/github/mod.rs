//! GitHub, against its stand-in.
