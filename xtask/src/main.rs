//! The build steps of the npm package that need Rust libraries. `scripts/build.mjs` runs them.

mod types;

use std::{env, fs, path::Path};

use anyhow::{Result, bail};
use wasm_bindgen_cli_support::Bindgen;

fn main() -> Result<()> {
    let arguments: Vec<String> = env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>().as_slice() {
        ["bindings", wasm, folder] => bindings(wasm, Path::new(folder)),
        ["schemas", folder] => schemas(Path::new(folder)),
        _ => bail!("usage: xtask bindings WASM FOLDER | schemas FOLDER"),
    }
}

fn schemas(folder: &Path) -> Result<()> {
    fs::create_dir_all(folder)?;
    for (stem, schema) in toolstamp_verifier::documents::json_schemas() {
        fs::write(folder.join(format!("{stem}.schema.json")), format!("{schema:#}\n"))?;
    }
    Ok(())
}

/// Linking the generator here lets one lock file keep it in step with the `wasm-bindgen` crate.
fn bindings(wasm: &str, folder: &Path) -> Result<()> {
    Bindgen::new()
        .input_path(wasm)
        .out_name("verifier")
        .web(true)?
        .typescript(true)
        .omit_default_module_path(true)
        .generate(folder)?;
    Ok(fs::write(folder.join("types.ts"), types::declarations())?)
}
