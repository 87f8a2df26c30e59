//! Drives the verifier through its public interface, over documents in memory.

#![allow(
    clippy::indexing_slicing,
    clippy::panic,
    clippy::unwrap_used,
    reason = "a test fails by panicking"
)]

mod approvals;
mod audit;
mod cases;
mod documents;
mod limits;
mod properties;
mod provenance;
mod review;
mod shared_data;
mod support;
