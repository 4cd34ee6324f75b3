//! From `reeve init` to a task that can run the tests.
