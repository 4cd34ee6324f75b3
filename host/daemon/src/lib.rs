//! The device's side: policy, grants, files, commands, credentials and audit.
