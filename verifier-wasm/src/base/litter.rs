//! Files that a desktop or an editor leaves beside the real ones.

/// macOS's resource forks, Emacs's and Office's locks, and LibreOffice's.
const STARTS: [&str; 4] = ["._", ".#", "~$", ".~lock."];
/// Backups, and Vim's and Kate's swap files.
const ENDS: [&str; 4] = ["~", ".swp", ".swo", ".kate-swp"];
const WHOLE: [&str; 5] = [".DS_Store", ".AppleDouble", "__MACOSX", "Thumbs.db", "desktop.ini"];

/// Whether a file or folder of this name is such litter, and so no key, document or chain.
///
/// No tool can have such a name, and passing over a key trusts less, so this never grants.
pub fn is_litter(name: &str) -> bool {
    STARTS.iter().any(|start| name.starts_with(start))
        || ENDS.iter().any(|end| name.ends_with(end))
        || (name.starts_with('#') && name.ends_with('#'))
        || WHOLE.contains(&name)
}
