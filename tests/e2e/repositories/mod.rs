//! Fresh code, pull requests and reviews.
