//! An always-on agent for a team, safe to connect to its machines.
