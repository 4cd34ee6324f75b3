//! A real Gitea.
