//! Judges resolved paths.

use super::{Place, Resolver, Scope, ScopeEntry, denied, not_allowed, resolve::is_within};
use crate::{
    base::text::{self, quoted},
    documents::manifest::Access,
};

/// The scope's path entries, placed on this host's file system.
#[derive(Default)]
pub(super) struct Paths<'a> {
    root: &'a str,
    pub(super) allowed: Vec<(String, Access)>,
    pub(super) withheld: Vec<Withheld<'a>>,
}

pub(super) struct Withheld<'a> {
    pub(super) path: String,
    folded: String,
    /// The least access that is refused.
    pub(super) from: Access,
    /// `None` for Toolstamp's own files.
    entry: Option<&'a ScopeEntry>,
}

impl<'a> Paths<'a> {
    pub(super) fn of<'r: 'a>(
        scope: &'a Scope,
        for_writing: bool,
        resolver: &mut Resolver<'r>,
    ) -> Result<Self, String> {
        let mut paths = Self { root: resolver.root(), ..Self::default() };
        for entry in &scope.allow {
            // An entry that cannot be placed grants nothing.
            if let Place::Path(path, Some(access)) = &entry.place
                && let Ok(path) = resolver.granted(path)
            {
                paths.allowed.push((path, *access));
            }
        }
        if for_writing {
            paths.withhold(resolver.protected()?, Access::Write, None);
        }
        for entry in &scope.deny {
            if let Place::Path(path, from) = &entry.place {
                paths.withhold(resolver.withheld(path)?, from.unwrap_or(Access::Read), Some(entry));
            }
        }
        Ok(paths)
    }

    fn withhold(&mut self, places: Vec<String>, from: Access, entry: Option<&'a ScopeEntry>) {
        let withheld = |path: String| Withheld { folded: folded(&path), path, from, entry };
        self.withheld.extend(places.into_iter().map(withheld));
    }

    pub(super) fn judge(&self, path: &str, access: Access, via: &[String]) -> Result<(), String> {
        let target = folded(path);
        let links: Vec<_> = via.iter().map(|link| folded(link)).collect();
        for withheld in self.withheld.iter().filter(|withheld| access >= withheld.from) {
            let covers = |place: &String| is_within(place, &withheld.folded);
            if covers(&target) || links.iter().any(covers) {
                let target = self.shown(path);
                return Err(match withheld.entry {
                    Some(entry) => denied(&target, entry),
                    None => {
                        format!("{target} is one of Toolstamp's own files, which no tool may write")
                    }
                });
            }
            if access == Access::Write && is_within(&withheld.folded, &target) {
                return Err(format!(
                    "{} contains {}, which may not be written, and moving or deleting the folder would reach it; name a path further down",
                    self.shown(path),
                    self.shown(&withheld.path)
                ));
            }
        }
        if self.allowed.iter().any(|(folder, most)| *most >= access && is_within(path, folder)) {
            return Ok(());
        }
        let shown = self.shown(path);
        let how = if via.is_empty() { "" } else { ", where a link leads" };
        let entry = format!("{{\"path\": {shown}, \"access\": \"{access}\"}}");
        Err(not_allowed(&format!("{access} access to {shown}{how}"), &entry))
    }

    fn shown(&self, path: &str) -> String {
        let inside = path.strip_prefix(self.root).filter(|_| is_within(path, self.root));
        quoted(match inside.map(|rest| rest.trim_start_matches('/')) {
            Some("") => ".",
            relative => relative.unwrap_or(path),
        })
    }
}

/// One spelling for all that some file system takes for the same path.
fn folded(path: &str) -> String {
    let path = text::folded(path);
    let steps = path.split('/').map(|step| match step.trim_end_matches([' ', '.']) {
        "" => step,
        trimmed => trimmed,
    });
    steps.collect::<Vec<_>>().join("/")
}
