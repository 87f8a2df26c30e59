//! Asks a Python or Node module for its tools, through the package that the module's project has.

use std::{
    collections::BTreeMap,
    env,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde_json::{Value, json};
use toolstamp_verifier::{Digest, documents::manifest::Handler, review::definition::read_list};

use crate::store::files;

/// Finds `toolstamp/describe` from the module, as the module's own imports are found.
const NODE: &str = "const [file, output] = process.argv.slice(-2);
const found = require('node:module').createRequire(file).resolve('toolstamp/describe');
import(require('node:url').pathToFileURL(found)).then(({ describe }) => describe(file, output))
  .catch((error) => (console.error(error), process.exit(1)));";

/// A module that defines an agent's tools.
pub(crate) struct ToolModule {
    pub(crate) file: PathBuf,
    /// The command that runs Python or Node, if not the usual one.
    pub(crate) runner: Vec<String>,
    /// The files to pin instead of the sources.
    pub(crate) bundle: Vec<PathBuf>,
}

/// What a package says beside a tool's definition.
#[derive(Deserialize)]
struct Described {
    definition: Digest,
    files: Vec<PathBuf>,
}

impl ToolModule {
    pub(super) fn is_python(&self) -> bool {
        self.file.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("py"))
    }

    /// The definitions, each with its pins in the member `handler`. The module runs, unconfined.
    pub(super) fn tools(&self, root: &Path) -> Result<Vec<Value>> {
        let inside = |file: &Path| {
            let real =
                file.canonicalize().with_context(|| format!("cannot read {}", file.display()))?;
            ensure!(
                real.starts_with(root),
                "{} is outside the project, so it cannot be pinned",
                file.display()
            );
            Ok(real)
        };
        let bundle = self.bundle.iter().map(|file| inside(file)).collect::<Result<Vec<_>>>()?;
        let mut tools = read_list(&self.describe(&inside(&self.file)?, root)?)?;
        ensure!(
            !tools.is_empty(),
            "{} has no tools of a known SDK; name the module that exports them, or that gates them as it loads",
            self.file.display()
        );
        let mut digests = BTreeMap::new();
        for handler in tools.iter_mut().filter_map(|tool| tool.get_mut("handler")) {
            let Described { definition, files } = Described::deserialize(&*handler)?;
            let mut pins = BTreeMap::new();
            for file in if bundle.is_empty() { &files } else { &bundle } {
                let Ok(path) = file.canonicalize()?.strip_prefix(root).map(Path::to_owned) else {
                    continue;
                };
                let digest = match digests.get(&path) {
                    Some(known) => *known,
                    None => Digest::of_bytes(&std::fs::read(file)?),
                };
                pins.insert(
                    path.to_str().context("a file's name is not UTF-8")?.to_owned(),
                    digest,
                );
                digests.insert(path, digest);
            }
            *handler = json!(Handler { definition, pins });
        }
        Ok(tools)
    }

    fn describe(&self, file: &Path, root: &Path) -> Result<Vec<u8>> {
        let extension = file.extension().and_then(|one| one.to_str()).unwrap_or_default();
        let (usual, script) = match extension.to_ascii_lowercase().as_str() {
            "py" => (python(root), ["-m", "toolstamp._describe"]),
            "js" | "mjs" | "cjs" | "ts" | "mts" | "cts" => ("node".into(), ["-e", NODE]),
            _ => {
                bail!("--tools takes a Python, JavaScript or TypeScript file; for JSON, use --from")
            }
        };
        let (program, arguments) = match self.runner.split_first() {
            Some((program, arguments)) => (program.into(), arguments),
            None => (usual, &[][..]),
        };
        let folder = tempfile::tempdir()?;
        let output = folder.path().join("tools.json");
        let advice = "install toolstamp where the module's own packages are, or name what runs it after --, as in `-- uv run python` or `-- npx tsx`";
        let status = Command::new(&program)
            .args(arguments)
            .args(script)
            .args([file, &output])
            .current_dir(root)
            .env("PYTHONDONTWRITEBYTECODE", "1")
            .stdin(Stdio::null())
            .stdout(std::io::stderr())
            .status()
            .with_context(|| format!("cannot start {}; {advice}", program.display()))?;
        ensure!(
            status.success() && output.exists(),
            "{} could not load {}; fix the error above, or {advice}",
            program.display(),
            self.file.display()
        );
        files::read(&output)
    }
}

/// That of the active virtual environment, else of the project's, else the one on `PATH`.
fn python(root: &Path) -> PathBuf {
    let environments = env::var_os("VIRTUAL_ENV").map(PathBuf::from).into_iter();
    let environments = environments.chain([".venv", "venv"].map(|name| root.join(name)));
    let mut programs = environments.map(|folder| folder.join("bin/python"));
    programs.find(|program| program.exists()).unwrap_or_else(|| "python3".into())
}
