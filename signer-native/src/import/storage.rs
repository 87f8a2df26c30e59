//! Finds the files that a server's arguments and variables name, and which of them it stores data in.

use std::path::{Path, PathBuf};

use super::arguments::{any_of, words};

const DATABASES: [&str; 4] = ["db", "sqlite", "sqlite3", "duckdb"];
const STORING: &str = "cache data database db log logs memory output profile state storage store";
const PLACES: &str = "path file dir directory folder";

/// A path in an argument or a variable.
pub(super) enum Named {
    /// The server writes this file, and others beside it: a journal, or a new copy to rename.
    Store { file: PathBuf, is_database: bool },
    /// It writes in this folder.
    StoreFolder(PathBuf),
    /// A file that is there, such as its settings.
    File(PathBuf),
    /// A folder that is there, which its tools presumably work on.
    Folder,
}

/// `label` is the option or the variable that the value is given to.
pub(super) fn named(label: &str, value: &str, root: &Path) -> Option<Named> {
    let value = value.strip_prefix("sqlite:///").unwrap_or(value);
    if value.is_empty() || value.starts_with('-') || value.contains("://") || value.contains("${") {
        return None;
    }
    let (label, path): (_, PathBuf) = (words(label), root.join(value).components().collect());
    let is_database =
        path.extension().is_some_and(|end| DATABASES.iter().any(|known| end == *known));
    let stores = any_of(&label, STORING) && any_of(&label, PLACES);
    if stores && (path.is_dir() || any_of(&label, "dir directory folder")) {
        Some(Named::StoreFolder(path))
    } else if stores || (is_database && !path.is_dir()) {
        Some(Named::Store { file: path, is_database })
    } else if path.is_dir() {
        Some(Named::Folder)
    } else {
        path.is_file().then_some(Named::File(path))
    }
}

/// Each argument with the option that it is the value of.
pub(super) fn labelled(arguments: &[String]) -> Vec<(&str, &str)> {
    let before = std::iter::once("").chain(arguments.iter().map(String::as_str));
    let pairs = before.zip(arguments).map(|(before, word)| match word.split_once('=') {
        Some(joined) if word.starts_with('-') => joined,
        _ if before.starts_with('-') && !before.contains('=') => (before, &**word),
        _ => ("", &**word),
    });
    pairs.collect()
}
