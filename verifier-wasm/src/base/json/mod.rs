//! Strict JSON in, RFC 8785 out.

mod canonical;
mod reader;

pub use canonical::{canonical, canonicalize, rounded};
pub use reader::{
    MAX_BYTES, MAX_DEPTH, MAX_INTEGER, ReadError, read, read_any_number, read_arguments,
    read_result,
};

/// The JSON pointer of the member or element `step` of the value at `pointer`.
pub fn child_pointer(pointer: &str, step: &str) -> String {
    format!("{pointer}/{}", step.replace('~', "~0").replace('/', "~1"))
}
