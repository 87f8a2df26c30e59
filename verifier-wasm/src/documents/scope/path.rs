//! Judges resolved paths.

use super::{
    Enforced, PathPattern, Place, Reached, Resolver, Scope, ScopeEntry, denied, not_allowed,
    resolve::{folded, is_within, is_within_folded},
};
use crate::{base::text::quoted, documents::manifest::Access};

/// The scope's path entries, placed on this host's file system.
#[derive(Default)]
pub(super) struct Paths<'a> {
    root: &'a str,
    pub(super) allowed: Vec<(String, Access)>,
    pub(super) withheld: Vec<Withheld<'a>>,
    pub(super) patterns: Vec<(&'a PathPattern, &'a ScopeEntry)>,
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
            match &entry.place {
                Place::Path(path, from) => {
                    let places = resolver.withheld(path).map_err(|cause| {
                        format!("the scope's deny entry {entry} cannot be placed: {cause}; mend or remove the link")
                    })?;
                    paths.withhold(places, from.unwrap_or(Access::Read), Some(entry));
                }
                Place::Glob(pattern) => paths.patterns.push((pattern, entry)),
                Place::Network(_) | Place::Name(_) => {}
            }
        }
        Ok(paths)
    }

    fn withhold(&mut self, places: Vec<String>, from: Access, entry: Option<&'a ScopeEntry>) {
        let withheld = |path: String| Withheld { folded: folded(&path), path, from, entry };
        self.withheld.extend(places.into_iter().map(withheld));
    }

    /// `path` is the target's value.
    pub(super) fn judge(
        &self,
        path: &str,
        target: &Reached,
        enforced: Enforced<'_>,
    ) -> Result<(), String> {
        let access = target.access.unwrap_or(Access::Write);
        self.refuse_withheld(path, access, &target.via)?;
        if enforced.secrets.iter().any(|secret| is_within_folded(path, secret)) {
            let shown = self.shown(path);
            return Err(format!(
                "{shown} is among the gate's keys and tokens, which no tool may reach"
            ));
        }
        if access == Access::Write && !(target.within && enforced.holds_inside) {
            self.refuse_holder(path, target.within)?;
        }
        let grants =
            |(folder, most): &&(String, Access)| *most >= access && is_within(path, folder);
        let shown = self.shown(path);
        let Some((nearest, _)) = self.allowed.iter().filter(grants).max() else {
            let how = if target.via.is_empty() { "" } else { ", where a link leads" };
            let entry = format!("{{\"path\": {shown}, \"access\": \"{access}\"}}");
            return Err(not_allowed(&format!("{access} access to {shown}{how}"), &entry));
        };
        let is_unnamed = |code: &&String| is_within(path, code) && !is_within(nearest, code);
        match enforced.code.iter().find(is_unnamed).filter(|_| access == Access::Write) {
            None => Ok(()),
            Some(code) => Err(format!(
                "{shown} is part of what a tool runs from, so confined tools cannot write it; to let them, add {{\"path\": {}, \"access\": \"write\"}} to the scope and sign it again",
                self.shown(code)
            )),
        }
    }

    /// Refuses a path that is withheld, or that was reached through a link which is.
    fn refuse_withheld(&self, path: &str, access: Access, via: &[String]) -> Result<(), String> {
        for place in std::iter::once(path).chain(via.iter().map(String::as_str)) {
            let spelt = folded(place);
            let mut withheld = self.withheld.iter().filter(|withheld| access >= withheld.from);
            if let Some(withheld) = withheld.find(|withheld| is_within(&spelt, &withheld.folded)) {
                let target = self.shown(path);
                return Err(match withheld.entry {
                    Some(entry) => denied(&target, entry),
                    None => {
                        format!(
                            "{target} is one of Toolstamp's own files or an agent's settings, which no tool may write"
                        )
                    }
                });
            }
            let Some(relative) = self.relative(place) else { continue };
            let mut patterns = self.patterns.iter().filter(|(pattern, _)| access >= pattern.from);
            if let Some((_, entry)) = patterns.find(|(pattern, _)| pattern.covers(relative)) {
                return Err(denied(&self.shown(path), entry));
            }
        }
        Ok(())
    }

    /// Refuses to write a folder that holds something withheld.
    fn refuse_holder(&self, path: &str, within: bool) -> Result<(), String> {
        let spelt = folded(path);
        let inner = self.withheld.iter().find(|withheld| is_within(&withheld.folded, &spelt));
        let by_pattern = || {
            let relative = self.relative(path)?;
            let (_, entry) = self.patterns.iter().find(|(one, _)| one.leads_through(relative))?;
            Some(format!("what {entry} denies"))
        };
        let Some(inner) = inner.map(|inner| self.shown(&inner.path)).or_else(by_pattern) else {
            return Ok(());
        };
        let remedy = match within {
            true => {
                "only a confined tool may work within such a folder, and `toolstamp doctor` says what confinement needs"
            }
            false => "name a path further down",
        };
        Err(format!(
            "{} contains {inner}, which may not be written, and moving or deleting the folder would reach it; {remedy}",
            self.shown(path),
        ))
    }

    /// The path from the root, if it lies below it. A file system may take the root in any case.
    fn relative<'p>(&self, path: &'p str) -> Option<&'p str> {
        let root = self.root.trim_end_matches('/');
        let (end, _) = path.match_indices('/').nth(root.matches('/').count())?;
        let (start, rest) = path.split_at(end);
        (start == root || folded(start) == folded(root)).then(|| rest.trim_start_matches('/'))
    }

    fn shown(&self, path: &str) -> String {
        let inside = path.strip_prefix(self.root).filter(|_| is_within(path, self.root));
        quoted(match inside.map(|rest| rest.trim_start_matches('/')) {
            Some("") => ".",
            relative => relative.unwrap_or(path),
        })
    }
}
