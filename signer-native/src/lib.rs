//! The native half of Toolstamp: keys, files and processes.
//!
//! The crate's interface is its command line. Verdicts come from `toolstamp_verifier`; the code
//! here gathers their inputs and acts on them.

mod audit;
mod clock;
mod commands;
mod confine;
mod exec;
mod files;
mod gate;
mod import;
mod mcp;
mod project;
mod review;
mod runtime;
mod terminal;

pub use commands::run;
