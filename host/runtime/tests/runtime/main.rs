//! Components, loaded and called through the real runtime.
