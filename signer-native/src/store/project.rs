//! Where a project keeps its files.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
pub(crate) use toolstamp_disk::layout_at;
use toolstamp_disk::path_text;
use toolstamp_verifier::{
    TrustStore,
    documents::catalog::Quorum,
    is_litter,
    project::{EXTENSIONS, Layout},
};

use crate::store::files;

/// The options that every command shares.
#[derive(Debug, Clone, clap::Args)]
#[command(next_help_heading = "Project")]
pub(crate) struct Project {
    /// The project's root, which holds .toolstamp/ [default: the current directory]
    #[arg(short = 'C', long, global = true, env = "TOOLSTAMP_ROOT", value_name = "DIR")]
    root: Option<PathBuf>,
    /// Read trusted keys from this folder instead of .toolstamp/trust
    #[arg(long, global = true, value_name = "DIR")]
    trust: Option<PathBuf>,
    /// Refuse a policy that a trusted key has not signed
    #[arg(long, global = true)]
    pub(crate) require_signed_policy: bool,
}

impl Project {
    /// The root as an absolute path with no link in it.
    pub(crate) fn real_root(&self) -> Result<PathBuf> {
        let root = self.root.as_deref().unwrap_or(Path::new("."));
        fs::canonicalize(root)
            .with_context(|| format!("cannot open the project root {}", root.display()))
    }

    /// This project, or if there is none here, the one in whose `.toolstamp/` a file lies.
    pub(crate) fn or_holder_of(&self, file: &Path) -> Self {
        let holder = file.ancestors().find(|up| up.ends_with(".toolstamp")).and_then(Path::parent);
        let root = holder.filter(|_| !self.dir().is_dir()).map(Into::into);
        Self { root: root.or(self.root.clone()), ..self.clone() }
    }

    /// `.toolstamp/`, spelt as the user spelt the root.
    pub(crate) fn dir(&self) -> PathBuf {
        self.root.clone().unwrap_or_default().join(".toolstamp")
    }

    pub(crate) fn trust_dir(&self) -> PathBuf {
        self.trust.clone().unwrap_or_else(|| self.dir().join("trust"))
    }

    /// The project as the verifier takes it.
    pub(crate) fn layout(&self) -> Result<Layout> {
        Ok(Layout {
            trust: self
                .trust
                .as_ref()
                .map(|dir| path_text(&std::path::absolute(dir)?))
                .transpose()?,
            require_signed_policy: self.require_signed_policy,
            ..layout_at(&self.real_root()?)?
        })
    }

    pub(crate) fn approvers_dir(&self) -> PathBuf {
        self.dir().join("approvers")
    }

    pub(crate) fn approvals_dir(&self) -> PathBuf {
        self.dir().join("approvals")
    }

    pub(crate) fn manifests_dir(&self) -> PathBuf {
        self.dir().join("manifests")
    }

    pub(crate) fn audit_dir(&self) -> PathBuf {
        self.dir().join("audit")
    }

    pub(crate) fn policy_file(&self) -> PathBuf {
        document_file(&self.dir(), "policy")
    }

    pub(crate) fn scope_file(&self) -> PathBuf {
        document_file(&self.dir(), "scope")
    }

    pub(crate) fn tests_file(&self) -> PathBuf {
        document_file(&self.dir(), "tests")
    }

    /// The caller has checked that `tool` is a tool name, which keeps the path inside the folder.
    pub(crate) fn manifest_file(&self, tool: &str) -> PathBuf {
        document_file(&self.manifests_dir(), tool)
    }

    /// The stem of every manifest file, sorted.
    pub(crate) fn tool_names(&self) -> Result<Vec<String>> {
        let paths = list(&self.manifests_dir())?;
        let documents = paths.iter().filter(|path| files::is_json(path));
        let mut names: Vec<_> = documents.map(|path| files::stem(path)).collect();
        names.sort();
        names.dedup();
        Ok(names)
    }

    /// Fails if no key may approve.
    pub(crate) fn approvers(&self) -> Result<TrustStore> {
        Ok(TrustStore::from_files(&key_files(&self.approvers_dir())?)?)
    }

    pub(crate) fn trust_store(&self) -> Result<TrustStore> {
        let dir = self.trust_dir();
        let (files, quorum) = (key_files(&dir)?, self.quorum()?);
        let keys = TrustStore::from_files(&files).and_then(|keys| match quorum {
            Some(quorum) => quorum.unrevoked(&keys),
            None => Ok(keys),
        });
        keys.with_context(|| dir.display().to_string())
    }

    pub(crate) fn quorum(&self) -> Result<Option<Quorum>> {
        let found = Quorum::find(&key_files(&self.trust_dir())?).map_err(anyhow::Error::msg)?;
        Ok(found.map(|(quorum, _)| quorum))
    }

    /// The file of the document with this path below `.toolstamp/`, less its extension.
    pub(crate) fn file(&self, stem: &str) -> PathBuf {
        document_file(&self.dir(), stem)
    }
}

/// The name and content of every file in a folder of keys. A missing folder has none. Litter is
/// among them, since an editor's backup of a private key is as wrong there as the key.
pub(crate) fn key_files(dir: &Path) -> Result<Vec<(String, Vec<u8>)>> {
    let mut found = Vec::new();
    for path in list_with_litter(dir)? {
        let name = files::name(&path);
        if TrustStore::is_key_file(&name) || TrustStore::is_quorum_file(&name) || path.is_file() {
            found.push((name, files::read(&path)?));
        }
    }
    Ok(found)
}

/// A folder's entries, sorted, without litter. A missing folder has none.
pub(crate) fn list(dir: &Path) -> Result<Vec<PathBuf>> {
    let mut paths = list_with_litter(dir)?;
    paths.retain(|path| !is_litter(&files::name(path)));
    Ok(paths)
}

fn list_with_litter(dir: &Path) -> Result<Vec<PathBuf>> {
    let listed =
        fs::read_dir(dir).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> = match listed {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
        other => other.with_context(|| format!("cannot list {}", dir.display()))?,
    };
    paths.sort();
    Ok(paths)
}

/// The file that holds a document, or where a new one would go.
fn document_file(dir: &Path, stem: &str) -> PathBuf {
    let spelt = |extension| dir.join(format!("{stem}.{extension}"));
    EXTENSIONS.into_iter().map(spelt).find(|path| path.exists()).unwrap_or_else(|| spelt("json"))
}
