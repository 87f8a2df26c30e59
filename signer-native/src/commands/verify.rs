use std::{
    collections::BTreeMap,
    env, fs,
    io::{BufWriter, Write},
    path::{Path, PathBuf},
};

use anyhow::{Result, ensure};
use rayon::prelude::*;
use serde::Serialize;
use toolstamp_verifier::{
    Digest, Provenance, Reason, Time, TrustStore, Verification,
    documents::manifest::Manifest,
    json,
    project::{Drift, Store, catalog_drift, instruction_drift},
};

use super::ExitStatus;
use crate::{
    review::{instructions, signed_policy},
    store::{Disk, files, project::Project},
    terminal::{self, BAD, GOOD, counted, paint},
};

/// Check that trusted keys signed the documents, and that nothing has changed since
///
/// Every file is reported. The exit status is 0 only if all are PROVENANCE_VALID. Without a
/// PATH, the catalog and the pinned instruction files are checked too. A tool whose pinned
/// handler has changed is TOOL_CHANGED.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  toolstamp verify
  toolstamp verify --trust ~/keys --json tools/")]
pub(super) struct Verify {
    /// Files, and folders to search for *.json [default: the manifests, the scope, and the policy
    /// if it has ever been signed]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Print one {"path", "code", "detail", "signer", "signed_at"} per line
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Checked {
    path: String,
    code: String,
    detail: String,
    signer: Option<Digest>,
    signed_at: Option<Time>,
}

impl Verify {
    pub(super) fn run(self, project: &Project) -> Result<ExitStatus> {
        let trust = project.trust_store()?;
        let mut flaws = if self.paths.is_empty() { flaws(project)? } else { Vec::new() };
        if self.paths.is_empty() {
            flaws.extend(committed_state(project)?);
        }
        let paths =
            if self.paths.is_empty() { signed_documents(project, &trust) } else { self.paths };
        let found = files::json_files(&paths);
        ensure!(!found.is_empty(), "found no document to verify; name the files, or their folder");
        let check = |path: PathBuf| {
            let bytes = files::read(&path)?;
            let Verification { code, detail, signer, signed_at, .. } = trust.verify(&bytes);
            let is_valid = code == Provenance::ProvenanceValid;
            let changed = is_valid.then(|| changed_handler(project, &path, &bytes)).flatten();
            let changed = changed.map(|how| (Reason::ToolChanged.to_string(), how));
            let (code, detail) = changed.unwrap_or((code.to_string(), detail));
            let path = path.to_string_lossy().into();
            Ok(Checked { path, code, detail, signer, signed_at })
        };
        let mut results: Vec<Result<_>> = found.into_par_iter().map(|path| check(path?)).collect();
        add_drift(&mut results, flaws);

        let mut output = BufWriter::new(anstream::stdout());
        for checked in results.iter().flatten() {
            let line = if self.json { terminal::json_line(checked)? } else { checked.line() };
            writeln!(output, "{line}")?;
        }
        output.flush()?;
        let failed: Vec<_> = results.iter().flatten().filter(|one| !one.is_valid()).collect();
        if env::var_os("GITHUB_ACTIONS").is_some_and(|value| value == "true") {
            failed.iter().for_each(|checked| terminal::message(checked.annotation()));
        }
        if !failed.is_empty() && !self.json {
            let all = counted(results.len(), "document");
            terminal::message(format_args!("{} of {all} did not verify.", failed.len()));
        }
        let unread = results.iter().filter_map(|result| result.as_ref().err()).map(terminal::error);
        Ok(if unread.count() > 0 {
            ExitStatus::CouldNotRun
        } else {
            ExitStatus::refused_if(!failed.is_empty())
        })
    }
}

/// How the code that one of the project's manifests pins has changed, if it has.
fn changed_handler(project: &Project, path: &Path, bytes: &[u8]) -> Option<String> {
    // Most documents pin none, and are not worth a second reading.
    std::str::from_utf8(bytes)
        .ok()
        .filter(|text| text.contains("handler") || text.contains("\\u"))?;
    let handler = Manifest::parse(&json::read(bytes).ok()?).ok()?.handler?;
    let folder = fs::canonicalize(std::path::absolute(path).ok()?.parent()?).ok()?;
    fs::canonicalize(project.manifests_dir()).ok().filter(|own| *own == folder)?;
    let (root, disk) = (project.real_root().ok()?, Disk::new(|| false));
    let digest = |file: &str| disk.digest(&root.join(file).to_string_lossy());
    handler.check_files(|file| digest(file).map_err(|fault| fault.to_string())).err()
}

/// What no single signature shows.
fn flaws(project: &Project) -> Result<Vec<Checked>> {
    let has_quorum = project.quorum()?.is_some();
    if !has_quorum && project.file("instructions").symlink_metadata().is_err() {
        return Ok(Vec::new());
    }
    let beside = |name: &str| project.trust_dir().join(name).exists();
    if beside("quorum.json") && !beside(TrustStore::QUORUM_GUARD) {
        terminal::warning(format_args!(
            "the first release of Toolstamp would ignore the quorum; put an empty file called {} beside it",
            TrustStore::QUORUM_GUARD
        ));
    }
    let (disk, layout) = (Disk::new(|| false), project.layout()?);
    let checked = |code: &str, Drift { path, detail, .. }: Drift| Checked {
        path: project.dir().with_file_name(path).to_string_lossy().into(),
        code: code.into(),
        detail,
        signer: None,
        signed_at: None,
    };
    let in_catalog = catalog_drift(&disk, &layout).map_err(anyhow::Error::msg)?;
    let mut changed = instruction_drift(&disk, &layout);
    // Where no catalog is in force, that is all that there is to say of the pins too.
    let is_catalog = |flaw: &Drift| Path::new(&flaw.path).ends_with(".toolstamp/catalog.json");
    changed.retain(|_| !in_catalog.iter().any(is_catalog));
    let added = instructions::unpinned(project)?.into_iter().map(|path| Checked {
        path: project.dir().with_file_name(path).to_string_lossy().into(),
        code: "INSTRUCTIONS_CHANGED".into(),
        detail: "it was added since the agent's instructions were pinned; undo that, or have a signer review it with `toolstamp instructions`".into(),
        signer: None,
        signed_at: None,
    });
    let denied = Reason::CatalogDenied.to_string();
    let in_catalog = in_catalog.into_iter().map(|flaw| checked(&denied, flaw));
    Ok(in_catalog
        .chain(changed.into_iter().map(|flaw| checked("INSTRUCTIONS_CHANGED", flaw)))
        .chain(added)
        .collect())
}

/// No gate in a checkout uses these. In a copy without git, one could not tell them from its own.
fn committed_state(project: &Project) -> Result<Vec<Checked>> {
    let committed = project.unopened_layout()?.committed_state(&Disk::new(|| false));
    if let Some((path, _)) = committed.iter().find(|(_, grants)| !grants) {
        terminal::warning(format_args!(
            "git tracks {}, which is no part of the project's state; `git rm -r` removes it",
            files::shown(&project.dir().join(path))
        ));
    }
    let granting = committed.into_iter().filter(|(_, grants)| *grants).map(|(path, _)| Checked {
        path: project.dir().join(path).to_string_lossy().into(),
        code: "STATE_COMMITTED".into(),
        detail: "tokens and digest keys do not belong in git; remove it with `git rm`".into(),
        signer: None,
        signed_at: None,
    });
    Ok(granting.collect())
}

/// Each file keeps one line. A fault of its signature comes before any other.
fn add_drift(results: &mut Vec<Result<Checked>>, flaws: Vec<Checked>) {
    let mut flaws: BTreeMap<_, _> = flaws.into_iter().map(|one| (one.path.clone(), one)).collect();
    for checked in results.iter_mut().flatten() {
        if let Some(flaw) = flaws.remove(&checked.path).filter(|_| checked.is_valid()) {
            (checked.code, checked.detail) = (flaw.code, flaw.detail);
        }
    }
    results.extend(flaws.into_values().map(Ok));
}

fn signed_documents(project: &Project, trust: &TrustStore) -> Vec<PathBuf> {
    let policy = project.policy_file();
    let is_unsigned =
        files::read(&policy).is_ok_and(|bytes| trust.verify(&bytes).code == Provenance::Unsigned);
    let mut paths = vec![project.manifests_dir(), project.scope_file()];
    paths.extend(["catalog", "instructions"].map(|stem| project.file(stem)));
    paths.extend((!is_unsigned).then(|| policy.clone()));
    paths.retain(|path| path.symlink_metadata().is_ok());
    if signed_policy::is_required(project) && !paths.contains(&policy) {
        paths.push(policy);
    }
    paths
}

impl Checked {
    fn is_valid(&self) -> bool {
        self.code == Provenance::ProvenanceValid.to_string()
    }

    fn line(&self) -> String {
        let Self { code, detail, .. } = self;
        let (code, path) = (format!("{code:17}"), files::shown(Path::new(&self.path)));
        match self.is_valid() {
            true => format!("{} {path}", paint(GOOD, code)),
            false => format!("{} {path}: {detail}", paint(BAD, code)),
        }
    }

    /// A workflow command, which GitHub shows on the file.
    fn annotation(&self) -> String {
        let Self { code, detail, .. } = self;
        let file = files::shown(&from_repository_root(Path::new(&self.path)));
        let file = file.replace('%', "%25").replace(':', "%3A").replace(',', "%2C");
        format!("::error file={file},title={code}::{}", detail.replace('%', "%25"))
    }
}

/// GitHub finds an annotation's file from the root of the repository, wherever the step ran.
fn from_repository_root(path: &Path) -> PathBuf {
    let inside = || {
        let folder = fs::canonicalize(std::path::absolute(path).ok()?.parent()?).ok()?;
        let checkout = folder.ancestors().find(|up| up.join(".git").exists()).map(Path::to_owned);
        let root = checkout.or_else(|| fs::canonicalize(env::var_os("GITHUB_WORKSPACE")?).ok())?;
        Some(folder.strip_prefix(root).ok()?.join(path.file_name()?))
    };
    inside().unwrap_or_else(|| path.into())
}
