//! What the commands of one task share, and their limits.
