//! Helps a person review documents before signing them. Nothing here decides a call.

pub mod definition;
mod diff;
mod examples;
mod lint;
mod schema_paths;
mod selector;
mod table;
mod widening;

pub use diff::{Change, diff, diff_key};
pub use examples::{Doubt, Example, Version, Widening, widening};
pub use lint::{Drafts, Finding, FindingCode, Subject, lint};
pub use selector::Selector;
pub use table::{TestCase, TestTable};
