//! Seeded properties of grants, and the parsers under generated input.

mod chains;
mod parsers;
mod samples;
mod terms;
