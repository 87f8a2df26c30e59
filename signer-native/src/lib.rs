//! The native half of Toolstamp: keys, files and processes.
//!
//! The crate's interface is its command line. Verdicts come from `toolstamp_verifier`; the code
//! here gathers their inputs and acts on them.

mod adopt;
mod audit;
mod commands;
mod confine;
mod dispatch;
mod gateway;
mod hooks;
mod import;
mod mcp;
mod review;
mod runtime;
mod secrets;
mod store;
mod terminal;

pub use commands::run;
