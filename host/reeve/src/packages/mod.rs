//! Plugins as they travel: fetched, checked and signed.
