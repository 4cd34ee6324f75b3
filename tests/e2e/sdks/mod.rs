//! Plugins in each language, built from the templates.
