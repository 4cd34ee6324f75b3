//! A real host inside the caller's process, on a clock that can jump ahead.

use reeve_protocol::Millis;
use std::sync::atomic::{AtomicU64, Ordering};

static SKIPPED: AtomicU64 = AtomicU64::new(0);

/// Zero, except in a simulation.
pub(crate) fn skipped() -> Millis {
    SKIPPED.load(Ordering::Relaxed)
}
