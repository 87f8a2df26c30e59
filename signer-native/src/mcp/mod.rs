//! The Model Context Protocol, on both sides of the gate.
