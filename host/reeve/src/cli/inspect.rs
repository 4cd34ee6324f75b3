//! `reeve inspect`: what a saved payload, mail or calendar becomes.
