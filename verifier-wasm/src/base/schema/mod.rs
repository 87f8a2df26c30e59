//! Validates arguments against a tool's JSON Schema, within limits on the work.

mod pattern;
mod work;

use std::error::Error;

use boon::{CompileError, Compiler, Draft, SchemaIndex, Schemas, UrlLoader, ValidationError};
use serde_json::Value;

use self::work::Work;
use crate::base::{
    Invalid,
    text::{shortened, visible},
};

/// Gives relative references a base. Nothing is ever loaded from it.
const BASE: &str = "https://toolstamp.invalid/input_schema";
/// How many faults a message lists.
const FAULTS_SHOWN: usize = 5;

pub(crate) struct Schema {
    compiled: Schemas,
    root: SchemaIndex,
    work: Work,
}

impl Schema {
    pub(crate) fn compile(schema: &Value) -> Result<Self, Invalid> {
        let work = Work::of(schema)?;
        let mut compiler = Compiler::new();
        compiler.set_default_draft(Draft::V2020_12);
        compiler.use_loader(Box::new(NoLoader));
        let mut compiled = Schemas::new();
        compiler.add_resource(BASE, schema.clone()).map_err(explain)?;
        let root = compiler.compile(BASE, &mut compiled).map_err(explain)?;
        Ok(Self { compiled, root, work })
    }

    /// The error repeats argument values.
    pub(crate) fn validate(&self, arguments: &Value) -> Result<(), String> {
        self.work.check(arguments)?;
        self.compiled.validate(arguments, self.root).map_err(|error| {
            let faults = faults(&error);
            let mut shown: Vec<_> =
                faults.iter().take(FAULTS_SHOWN).map(ToString::to_string).collect();
            if faults.len() > FAULTS_SHOWN {
                shown.push(format!("and {} more", faults.len() - FAULTS_SHOWN));
            }
            format!("the arguments do not fit the tool's schema: {}", shown.join("; "))
        })
    }
}

/// Replaces the default loader, which reads files.
struct NoLoader;

impl UrlLoader for NoLoader {
    fn load(&self, _: &str) -> Result<Value, Box<dyn Error>> {
        Err("not loaded".into())
    }
}

fn explain(error: CompileError) -> Invalid {
    match error {
        CompileError::ValidationError { src, .. } => {
            let first = faults(&src).into_iter().next();
            let fault = first.unwrap_or_else(|| Invalid::at("", src.to_string()));
            Invalid::at(fault.pointer, format!("not valid JSON Schema: {}", fault.problem))
        }
        CompileError::LoadUrlError { url, .. } => Invalid::at(
            "",
            format!(
                "refers to {}, but a schema cannot leave its document; copy that part into \"$defs\"",
                url.trim_start_matches("https://toolstamp.invalid/")
            ),
        ),
        other => Invalid::at("", format!("not valid JSON Schema: {other:#}").replace(BASE, "")),
    }
}

/// The innermost errors, sorted, because the validator's own order differs from run to run.
fn faults(error: &ValidationError) -> Vec<Invalid> {
    let mut pending = vec![error];
    let mut leaves = Vec::new();
    while let Some(error) = pending.pop() {
        pending.extend(&error.causes);
        if error.causes.is_empty() {
            let problem = visible(&shortened(&error.kind.to_string(), 200)).replace(BASE, "");
            leaves.push((error.instance_location.to_string(), problem));
        }
    }
    leaves.sort();
    leaves.dedup();
    leaves.into_iter().map(|(pointer, problem)| Invalid::at(pointer, problem)).collect()
}
