//! Finds the programs, files and folders that tools run from, and compares them with their pins.

pub(super) mod code_paths;
pub(super) mod program;
pub(super) mod python;
pub(super) mod tree;
pub(super) mod tree_cache;
pub(super) mod tree_memory;
