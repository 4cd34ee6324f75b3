//! Grants and messages, as a holder or a forger would use them.
