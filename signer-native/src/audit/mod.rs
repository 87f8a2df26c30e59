//! Reads an audit log from disk.
