//! Mail, against real servers.
