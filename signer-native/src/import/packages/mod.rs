//! Exact copies of the packages that `npx` and `uvx` would fetch, in `.toolstamp/servers/NAME`.
//!
//! The recipe and the lock file there are committed. The installed files are not: they are pinned,
//! and `toolstamp install` makes the same ones in a clone.

mod launcher;
mod npm;
mod uv;

use std::{
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use tempfile::TempDir;
use toolstamp_verifier::documents::manifest::is_tool_name;

pub(super) use self::launcher::{Launched, in_project};
use crate::store::{files, project::list};

const FOLDER: &str = ".toolstamp/servers";
const RECIPE: &str = "recipe.json";
/// What keeps the installed files out of git, and the rest in it byte for byte.
const GIT_FILES: [(&str, &str); 2] = [
    (".gitignore", "/.*/\nnode_modules/\nvenv/\n!package-lock.json\n"),
    (".gitattributes", "* -text\n"),
];

/// What a launcher was asked for.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Wanted {
    installer: Installer,
    /// The server's own comes first.
    packages: Vec<String>,
    /// The program to run, if the package's name does not tell.
    #[serde(skip_serializing_if = "Option::is_none")]
    program: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    python: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Installer {
    Npm,
    Uv,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Recipe {
    pub(super) wanted: Wanted,
    /// The version of the server's own package.
    pub(crate) version: String,
    /// The minor version of Python, on which the installed files depend.
    #[serde(skip_serializing_if = "Option::is_none")]
    python: Option<String>,
    /// Whether installing runs code of the packages.
    pub(crate) scripts: bool,
}

/// The folder of one server.
pub(crate) struct Copy {
    root: PathBuf,
    pub(crate) name: String,
}

/// Dropping it puts back what the folder held before.
pub(super) struct Replacement {
    folder: PathBuf,
    staging: Option<TempDir>,
}

impl Copy {
    pub(crate) fn new(root: &Path, name: &str) -> Self {
        Self { root: root.into(), name: name.into() }
    }

    pub(crate) fn all(root: &Path) -> Result<Vec<Self>> {
        let folders = list(&root.join(FOLDER))?.into_iter().filter(|f| f.join(RECIPE).is_file());
        let names = folders.map(|folder| files::name(&folder)).filter(|name| is_tool_name(name));
        Ok(names.map(|name| Self::new(root, &name)).collect())
    }

    /// The copy that a program lies in.
    pub(crate) fn holding(program: &str, root: &Path) -> Option<Self> {
        let (name, _) = program.strip_prefix(FOLDER)?.strip_prefix('/')?.split_once('/')?;
        is_tool_name(name).then(|| Self::new(root, name))
    }

    /// The recipe and the lock files, from the project's root.
    pub(super) fn committed(&self) -> Result<Vec<String>> {
        let locks = match self.recipe()?.wanted.installer {
            Installer::Npm => npm::LOCKS,
            Installer::Uv => uv::LOCKS,
        };
        Ok(locks.iter().chain([&RECIPE]).map(|name| self.inside(name)).collect())
    }

    /// The same for its folder.
    pub(crate) fn shown(&self) -> String {
        self.inside("")
    }

    pub(crate) fn recipe(&self) -> Result<Recipe> {
        let path = self.folder().join(RECIPE);
        let recipe = files::parse(&path, &files::read(&path)?)?;
        serde_json::from_value(recipe).with_context(|| path.display().to_string())
    }

    /// The installed files, from the project's root, and those of them that differ by machine.
    pub(crate) fn tree(&self) -> Result<(String, &'static [&'static str])> {
        Ok(match self.recipe()?.wanted.installer {
            Installer::Npm => (self.inside(npm::TREE), npm::UNPINNED),
            Installer::Uv => (self.inside(uv::TREE), uv::UNPINNED),
        })
    }

    /// The words that start the server.
    pub(super) fn command(&self) -> Result<Vec<String>> {
        let (wanted, folder) = (self.recipe()?.wanted, self.folder());
        let words = match wanted.installer {
            Installer::Npm => vec![npm::program(&wanted, &folder)?],
            Installer::Uv => uv::command(&wanted, &folder)?,
        };
        Ok(words.iter().map(|word| self.inside(word)).collect())
    }

    /// False also where the Python that it was installed for is gone.
    pub(crate) fn can_start(&self) -> bool {
        self.command().is_ok_and(|words| words.iter().all(|word| self.root.join(word).is_file()))
    }

    /// Makes the installed files anew from the lock file.
    pub(crate) fn install(&self) -> Result<()> {
        self.reinstall().map(Replacement::keep)
    }

    /// What is locked stays, unless something else is wanted now or `upgrade` is set.
    pub(super) fn provide(&self, wanted: &Wanted, upgrade: bool) -> Result<Replacement> {
        if !upgrade && self.recipe().is_ok_and(|recipe| recipe.wanted == *wanted) {
            return self.reinstall();
        }
        self.replace(|folder| {
            let recipe = match wanted.installer {
                Installer::Npm => npm::resolve(wanted, folder)?,
                Installer::Uv => uv::resolve(wanted, folder)?,
            };
            fs::write(folder.join(RECIPE), format!("{:#}\n", serde_json::to_value(&recipe)?))?;
            recipe.install(folder)
        })
    }

    /// Only the lock files come along: a settings file beside them could tell the installer anything.
    fn reinstall(&self) -> Result<Replacement> {
        let recipe = self.recipe()?;
        self.replace(|folder| {
            for file in self.committed()?.iter().map(|file| self.root.join(file)) {
                fs::write(folder.join(files::name(&file)), files::read(&file)?)?;
            }
            recipe.install(folder)
        })
    }

    fn replace(&self, fill: impl FnOnce(&Path) -> Result<()>) -> Result<Replacement> {
        let (servers, folder) = (self.root.join(FOLDER), self.folder());
        files::create_folder(&servers)?;
        for (name, text) in GIT_FILES.iter().filter(|(name, _)| !servers.join(name).exists()) {
            files::write_atomically(&servers.join(name), text.as_bytes(), 0o666)?;
        }
        let mut builder = tempfile::Builder::new();
        let staging = builder.permissions(Permissions::from_mode(0o777)).tempdir_in(&servers)?;
        let new = staging.path().join("server");
        fs::create_dir(&new)?;
        fill(&new)?;
        if folder.exists() {
            fs::rename(&folder, staging.path().join("old"))?;
        }
        let replacement = Replacement { folder, staging: Some(staging) };
        fs::rename(new, &replacement.folder)?;
        Ok(replacement)
    }

    fn inside(&self, path: &str) -> String {
        format!("{FOLDER}/{}/{path}", self.name)
    }

    fn folder(&self) -> PathBuf {
        self.root.join(FOLDER).join(&self.name)
    }
}

impl Recipe {
    /// The same packages, with the server's own at this version or else the latest.
    pub(crate) fn wanted_at(&self, version: Option<&str>) -> Result<Wanted> {
        let (mut wanted, version) = (self.wanted.clone(), version.unwrap_or("latest"));
        if let Some(own) = wanted.packages.first_mut() {
            let requirement = match wanted.installer {
                Installer::Npm => npm::requirement(&format!("{}@{version}", npm::name(own))),
                Installer::Uv => uv::requirement(&format!("{}@{version}", uv::unversioned(own))),
            };
            *own = requirement.with_context(|| format!("{version} is no version"))?;
        }
        Ok(wanted)
    }

    fn install(&self, folder: &Path) -> Result<()> {
        match self.wanted.installer {
            Installer::Npm => npm::install(self, folder),
            Installer::Uv => uv::install(self, folder),
        }
    }
}

impl Wanted {
    pub(super) fn name(&self) -> &str {
        match self.installer {
            Installer::Npm => npm::name(self.own()),
            Installer::Uv => uv::name(self.own()),
        }
    }

    pub(super) fn own(&self) -> &str {
        self.packages.first().map_or("", String::as_str)
    }
}

impl Replacement {
    pub(super) fn keep(mut self) {
        self.staging = None;
    }
}

impl Drop for Replacement {
    fn drop(&mut self) {
        if let Some(staging) = &self.staging {
            // Either may be missing, and there is nothing else to try.
            let _ = fs::rename(&self.folder, staging.path().join("refused"));
            let _ = fs::rename(staging.path().join("old"), &self.folder);
        }
    }
}

/// Runs an installer in a folder, with the user's own settings for registries.
fn run(installer: &str, arguments: &[&str], folder: &Path) -> Result<()> {
    let mut command = Command::new(installer);
    command.args(arguments).current_dir(folder).stdin(Stdio::null());
    let ran = command.output().with_context(|| format!("cannot run {installer}; install it"))?;
    let said = String::from_utf8_lossy(&ran.stderr);
    let said: Vec<_> = said.split_whitespace().take(120).collect();
    ensure!(ran.status.success(), "{installer} failed: {}", said.join(" "));
    Ok(())
}
