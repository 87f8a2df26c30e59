//! The pure, keyless half of Toolstamp.
//!
//! Every verdict is computed here and nowhere else. The crate holds no private key and reads no
//! file, clock or network: documents, the time and facts about the host come in as arguments.

/// Shows a unit variant as JSON spells it, so that a code has one spelling everywhere.
macro_rules! display_as_serialized {
    ($($name:ty),+) => {$(
        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                serde::Serialize::serialize(self, f)
            }
        }
    )+};
}

pub mod approval;
pub mod audit;
mod decision;
mod digest;
pub mod document;
pub mod gate;
mod glob;
pub mod json;
mod key;
pub mod manifest;
mod pointer;
mod policy;
mod provenance;
pub mod record;
pub mod review;
mod schema;
#[cfg(feature = "codegen")]
mod schemas;
mod scope;
mod steps;
pub mod text;
mod time;
mod trust;
#[cfg(target_arch = "wasm32")]
pub mod wasm;

pub use decision::{Decision, Reason, Verdict};
pub use digest::Digest;
pub use key::{KeyError, PublicKey};
pub use provenance::{Provenance, Verification, Verified, signed_bytes};
#[cfg(feature = "codegen")]
pub use schemas::json_schemas;
pub use steps::{Step, StepResult};
pub use time::Time;
pub use trust::{TrustError, TrustStore};
