//! Helps a person review documents.
