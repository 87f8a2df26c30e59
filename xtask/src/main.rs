//! Build steps of the npm package.

fn main() {}
