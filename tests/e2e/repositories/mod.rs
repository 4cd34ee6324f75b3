//! Work on a team's repository: targets, pull requests, reviews, releases, set-up and background commands.

mod commands;
mod continuing;
mod failures;
mod private;
mod reviews;
pub mod team;
mod upgrade;
mod week;
