//! Holds a tool to its manifest's `run.limits`.

mod ceilings;

pub(super) use ceilings::Ceilings;
