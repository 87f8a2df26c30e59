//! Reads the skills and instruction files of a project, as an agent would: through links.

use std::collections::BTreeMap;

use crate::{
    base::{is_litter, text::visible},
    project::{Layout, Store, StoreError},
};

/// Bounds the work before each call, and ends a circle of links.
const MAX_ENTRIES: usize = 10_000;
const MAX_BYTES: usize = 64 << 20;

/// The content of each file in these places, by its path from the root. In a text, CRLF is read as
/// LF, since git may check it out either way.
pub fn read_instructions(
    store: &dyn Store,
    layout: &Layout,
    paths: &[String],
) -> Result<BTreeMap<String, Vec<u8>>, String> {
    let (mut pending, mut found) = (paths.to_vec(), BTreeMap::new());
    let (mut entries, mut room) = (0, MAX_BYTES);
    let too_much = || {
        format!(
            "the instructions are over the limit of {MAX_ENTRIES} files or {} MiB; pin less",
            MAX_BYTES >> 20
        )
    };
    while let Some(name) = pending.pop() {
        entries += 1;
        if entries > MAX_ENTRIES {
            return Err(too_much());
        }
        let path = layout.absolute(&name);
        let unread = |fault: StoreError| visible(&fault.at("read", &path)).into_owned();
        match store.stat(&path) {
            Err(StoreError::Absent) => {}
            Err(fault) => return Err(unread(fault)),
            Ok(stat) if stat.is_file => {
                let size = usize::try_from(stat.size).ok().filter(|size| *size <= room);
                let bytes = store.read(&path, 0, size.ok_or_else(too_much)? + 1).map_err(unread)?;
                room = room.saturating_sub(bytes.len());
                let text = String::from_utf8(bytes).map(|text| text.replace("\r\n", "\n"));
                found.insert(name, text.map_or_else(|raw| raw.into_bytes(), String::into_bytes));
            }
            Ok(_) => {
                let inside = store.list(&path).map_err(unread)?.into_iter().map(|one| one.name);
                pending.extend(inside.filter(|one| counts(one)).map(|one| format!("{name}/{one}")));
            }
        }
    }
    Ok(found)
}

/// An agent loads a Markdown file whatever its name starts with. Python leaves its cache beside a
/// skill's scripts whenever they run.
fn counts(name: &str) -> bool {
    let is_loaded = [".md", ".mdc", ".toml"].iter().any(|end| name.ends_with(end));
    name != "__pycache__" && (is_loaded || !is_litter(name))
}
