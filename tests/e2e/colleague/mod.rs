//! Threads, full duplex, recall and initiative.
