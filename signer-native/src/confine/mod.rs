//! Has the kernel hold a tool to its reach.
