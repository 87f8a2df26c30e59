//! Keys, the trust store, and who signed a document.

mod key;
mod provenance;
mod trust;

pub use key::{KeyError, PublicKey};
pub use provenance::{Provenance, Verification, Verified, signed_bytes};
pub use trust::{TrustError, TrustStore};
