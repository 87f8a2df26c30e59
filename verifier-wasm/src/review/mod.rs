//! Helps a person review documents before signing them. Nothing here decides a call.

mod diff;
mod lint;
mod schema_paths;
mod table;
mod widening;

pub use diff::{Change, diff, diff_key};
pub use lint::{Documents, Finding, FindingCode, Subject, lint};
pub use table::{TestCase, TestTable};
