//! The places that tools run from, which a confined tool must not rewrite.

use std::collections::BTreeSet;

use super::{Resolver, is_within};

/// Where these paths and the links that they name really lie, outermost only. A folder that holds
/// the whole project is the scope's to give, and a path that cannot be placed runs nothing.
pub(crate) fn code_at_risk<'a>(
    paths: impl Iterator<Item = &'a String>,
    resolver: &mut Resolver<'_>,
) -> Vec<String> {
    let root = resolver.root();
    let placed = paths.filter_map(|path| resolver.follow(path).ok());
    let places = placed.flat_map(|found| found.named_link.into_iter().chain([found.path]));
    let places: BTreeSet<_> = places
        .map(|place| with_packages(place, root))
        .filter(|place| !is_within(root, place))
        .collect();
    let has_outer = |place: &&String| {
        place.match_indices('/').any(|(end, _)| places.contains(place.split_at(end).0))
    };
    places.iter().filter(|place| !has_outer(place)).cloned().collect()
}

/// A Node package loads others from beside it, so the whole of `node_modules` counts.
fn with_packages(mut place: String, root: &str) -> String {
    const PACKAGES: &str = "/node_modules/";
    let ends = place.match_indices(PACKAGES).map(|(start, _)| start + PACKAGES.len() - 1);
    let mut ends = ends.filter(|&end| !is_within(root, place.split_at(end).0));
    place.truncate(ends.next().unwrap_or(place.len()));
    place
}
