//! The tools that a reviewer dropped, which are not drafted again. The list is committed with the
//! project, a name to a line. No gate reads it: a tool with no manifest is denied anyway.

use std::{collections::BTreeSet, path::PathBuf};

use anyhow::Result;

use super::{files, project::Project};

const HEADING: &str = "# These tools are not drafted again. Delete a line to get its tool back.\n";

impl Project {
    pub(crate) fn dropped_file(&self) -> PathBuf {
        self.dir().join("dropped.txt")
    }

    pub(crate) fn dropped(&self) -> Result<BTreeSet<String>> {
        Ok(names(&self.dropped_text()?).map(Into::into).collect())
    }

    /// Adds a tool to the list, and deletes its manifest.
    pub(crate) fn drop_tool(&self, name: &str) -> Result<()> {
        let old = self.dropped_text()?;
        if !names(&old).any(|listed| listed == name) {
            let before = if old.is_empty() { HEADING } else { &old }.trim_end();
            files::create_folder(&self.dir())?;
            let text = format!("{before}\n{name}\n");
            files::write_atomically(&self.dropped_file(), text.as_bytes(), 0o666)?;
        }
        files::remove_if_present(&self.manifest_file(name))
    }

    fn dropped_text(&self) -> Result<String> {
        let bytes = files::read_if_present(&self.dropped_file())?.unwrap_or_default();
        Ok(String::from_utf8_lossy(&bytes).into())
    }
}

fn names(text: &str) -> impl Iterator<Item = &str> {
    let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim);
    lines.filter(|line| !line.is_empty() && !line.starts_with('#'))
}
