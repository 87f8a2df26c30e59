//! Finds what ties a manifest to the machine that it was written on.

use std::path::Path;

use toolstamp_verifier::{
    documents::manifest::{Manifest, replace_folders},
    project::Launcher,
    text::quoted,
};

use crate::store::{files, places::Locations};

/// Machines of one kind have these alike.
const SHARED: &str = "/bin /dev /etc /lib /lib64 /nix /opt /proc /run /sbin /srv /sys /usr /var";
const HOMES: [&str; 3] = ["/home", "/Users", "/root"];

/// The first such thing in `run`, in words.
pub(crate) fn unportable(manifest: &Manifest, root: &Path) -> Option<String> {
    let (run, places) = (manifest.run.as_ref()?, Locations::new(root, None));
    let (portable, homes) = (run.setup().portable.as_ref(), HOMES.map(|home| (home.into(), "")));
    let is_personal =
        |text: &&String| places.spell(text) != **text || replace_folders(text, &homes) != **text;
    let is_local = |path: &&String| {
        let is_shared = SHARED.split(' ').any(|folder| Path::new(path).starts_with(folder));
        path.starts_with('/') && !is_shared && *path != "/tmp"
    };
    let paths = (run.command().first().into_iter())
        .chain(run.all_pins().map(|(file, _)| file))
        .chain(run.setup().paths.iter().map(|extra| &extra.path))
        .chain(portable.into_iter().flat_map(|portable| portable.trees.keys()));
    let texts = run.command().iter().chain(portable.into_iter().flat_map(|p| p.values.values()));
    let mut found =
        paths.filter(|path| is_local(path) || is_personal(path)).chain(texts.filter(is_personal));
    if let Some(text) = found.next() {
        return Some(format!("{} names a place on one machine", quoted(text)));
    }
    let is_launcher = |file: &&String| {
        let is_small = root.join(file).metadata().is_ok_and(|found| found.len() < 4096);
        let bytes = is_small.then(|| files::read(&root.join(file)).ok()).flatten();
        bytes.is_some_and(|bytes| Launcher::read(&String::from_utf8_lossy(&bytes)).is_some())
    };
    let launcher = run.all_pins().map(|(file, _)| file).find(is_launcher)?;
    Some(format!("the pinned file {} has other bytes in every installation", quoted(launcher)))
}
