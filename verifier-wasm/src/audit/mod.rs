//! Checks an audit log.
