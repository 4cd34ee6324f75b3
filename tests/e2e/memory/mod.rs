//! What Reeve remembers, and forgets.
