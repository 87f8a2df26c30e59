//! Finds the server that a resource belongs to. A URI goes to one server, and never to a second.

use serde_json::Value;
use toolstamp_verifier::documents::manifest::{Manifest, Method};

use super::{described::listed, tool_list::Offered};

/// The manifest of the server that linked to it, or else lists it, has a template for it, or
/// `admits` it. Failing all, the first, whose denial is then recorded.
pub(super) fn reader<'a>(
    offered: &'a Offered,
    uri: &str,
    linked_by: Option<&str>,
    admits: impl Fn(&Manifest) -> bool,
) -> Option<&'a Manifest> {
    let all = || offered.of(Method::Resources);
    let linker = linked_by.and_then(|tool| offered.get(tool)).map(Manifest::server_name);
    let lists = |manifest: &&Manifest| {
        listed(manifest, "resources").iter().any(|one| text(one, "uri") == Some(uri))
    };
    let fit = |manifest: &'a Manifest| {
        let templates = listed(manifest, "resourceTemplates").iter();
        let starts = templates.filter_map(|one| text(one, "uriTemplate")?.split('{').next());
        Some((starts.filter(|start| uri.starts_with(*start)).map(str::len).max()?, manifest))
    };
    (all().find(|manifest| Some(manifest.server_name()) == linker))
        .or_else(|| all().find(lists))
        .or_else(|| all().filter_map(fit).max_by_key(|(length, _)| *length).map(|(_, best)| best))
        .or_else(|| all().find(|manifest| admits(manifest)))
        .or_else(|| all().next())
}

fn text<'a>(object: &'a Value, member: &str) -> Option<&'a str> {
    object.get(member)?.as_str()
}
