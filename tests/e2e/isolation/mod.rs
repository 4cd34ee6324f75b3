//! No task, stranger or full disk can stop the rest.

mod connections;
mod crowds;
mod disk;
mod sizes;
