//! What a tool may not read or write inside the folders that it is given.

use std::{
    collections::{HashMap, HashSet},
    ffi::OsStr,
    path::{Path, PathBuf},
};

use anyhow::Result;
use toolstamp_verifier::documents::{manifest::Access, scope::PathPattern};

use super::links::trace;
use crate::confine::Plan;

/// The scope's `glob` entries, and the folder that they start from.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Patterns {
    pub(super) root: PathBuf,
    pub(super) list: Vec<PathPattern>,
}

/// Judges a path by its name alone, so also one that does not exist yet.
pub(super) struct Withheld {
    pub(super) patterns: Patterns,
    /// The places that are named one by one. None has a link in it.
    pub(super) places: Vec<PathBuf>,
    /// The folders and links that lead to those. Moving one would carry a withheld file to a name
    /// that nothing guards, and replacing one would put the tool's own file in its place.
    pub(super) way: Vec<PathBuf>,
    /// The rest is keyed by folded paths, as in a verdict.
    reasons: HashMap<PathBuf, Reason>,
    folded_way: HashSet<PathBuf>,
    /// A writable path that lies inside code is meant to be written.
    writable: HashSet<PathBuf>,
}

/// Why a path is withheld, from the weakest reason to the strongest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Reason {
    /// A tool runs from it.
    Code,
    /// It may not be written.
    Protected,
    /// It may not be read either.
    Denied,
}

impl Withheld {
    pub(super) fn new<'a>(plan: &Plan, writable: impl Iterator<Item = &'a Path>) -> Result<Self> {
        let (mut places, mut reasons) = (Vec::new(), HashMap::new());
        let mut stops = plan.anchors.clone();
        for (paths, reason) in [
            (&plan.code, Reason::Code),
            (&plan.protected, Reason::Protected),
            (&plan.denied, Reason::Denied),
        ] {
            for path in paths {
                let traced = trace(path)?;
                stops.extend(traced.links.into_iter().map(|(link, _)| link));
                stops.extend(traced.real.parent().map(Path::to_owned));
                reasons.insert(fold(&traced.real), reason);
                places.push(traced.real);
            }
        }
        let way: HashSet<_> = stops.iter().flat_map(|stop| stop.ancestors()).collect();
        Ok(Self {
            patterns: Patterns::of(plan),
            places,
            reasons,
            folded_way: way.iter().map(|path| fold(path)).collect(),
            way: way.into_iter().map(Path::to_owned).collect(),
            writable: writable.map(Path::to_owned).collect(),
        })
    }

    pub(super) fn reason(&self, path: &Path) -> Option<Reason> {
        let (mut strongest, mut is_given) = (self.patterns.reason(path), false);
        for (folder, spelt) in path.ancestors().zip(fold(path).ancestors()) {
            is_given |= self.writable.contains(folder);
            let named = self.reasons.get(spelt).copied();
            strongest = strongest.max(named.filter(|named| *named != Reason::Code || !is_given));
        }
        strongest
    }

    pub(super) fn is_on_the_way(&self, path: &Path) -> bool {
        self.folded_way.contains(&fold(path))
    }

    /// Whether anything below this folder is withheld, or could come to be.
    pub(super) fn reaches_into(&self, folder: &Path) -> bool {
        self.is_on_the_way(folder) || self.patterns.reach_into(folder)
    }
}

impl Patterns {
    pub(super) fn of(plan: &Plan) -> Self {
        Self { root: plan.root.clone(), list: plan.patterns.clone() }
    }

    pub(super) fn reason(&self, path: &Path) -> Option<Reason> {
        self.covering(path).map(|pattern| match pattern.from {
            Access::Read => Reason::Denied,
            Access::Write => Reason::Protected,
        })
    }

    /// The strictest pattern that covers a path.
    pub(super) fn covering(&self, path: &Path) -> Option<&PathPattern> {
        let relative = self.relative(path)?;
        self.list.iter().filter(|pattern| pattern.covers(&relative)).min_by_key(|one| one.from)
    }

    pub(super) fn lead_through(&self, path: &Path) -> bool {
        let relative = self.relative(path);
        relative.is_some_and(|path| self.list.iter().any(|pattern| pattern.leads_through(&path)))
    }

    pub(super) fn turn_on(&self, name: &OsStr) -> bool {
        PathPattern::any_turns_on(&self.list, &name.to_string_lossy())
    }

    pub(super) fn reach_into(&self, folder: &Path) -> bool {
        !self.list.is_empty() && (folder.starts_with(&self.root) || self.root.starts_with(folder))
    }

    fn relative(&self, path: &Path) -> Option<String> {
        let inside = path.strip_prefix(&self.root).ok().filter(|_| path != self.root)?;
        Some(inside.to_string_lossy().into_owned())
    }
}

fn fold(path: &Path) -> PathBuf {
    PathPattern::fold(&path.to_string_lossy()).into()
}
