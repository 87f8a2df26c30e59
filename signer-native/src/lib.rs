//! The native half of Toolstamp: keys, files and processes.
//!
//! The crate's interface is its command line. Verdicts come from `toolstamp_verifier`; the code
//! here gathers their inputs and acts on them.

mod clock;
mod commands;
mod files;
mod project;
mod terminal;

pub use commands::run;
