//! Drives the real binary, as a user would.

#![allow(
    clippy::expect_used,
    clippy::indexing_slicing,
    clippy::panic,
    clippy::unwrap_used,
    reason = "a test fails by panicking"
)]

mod approvals;
mod audit;
mod call;
mod confinement;
mod import;
mod keys;
mod review;
mod serve;
mod signing;
mod support;
