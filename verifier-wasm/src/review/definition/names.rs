//! Names for imported tools.

use std::collections::BTreeMap;

use crate::base::Digest;

/// OpenAI's limit, which is the lowest among the model providers.
const MAX_BYTES: usize = 64;
/// Enough to tell apart the tools of any server.
const DIGEST_DIGITS: usize = 8;

/// Whether every model provider takes this name.
pub(crate) fn is_portable(name: &str) -> bool {
    (1..=MAX_BYTES).contains(&name.len()) && name.chars().all(is_allowed)
}

fn is_allowed(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '_' | '-')
}

/// The manifest's name for each of a server's own names, in any order: `PREFIX__NAME`, with `_`
/// for what providers refuse. A name that is too long, is not ASCII, or would share its file with
/// another ends in a digest of the server's name instead, so it never depends on a position.
pub fn tool_names<'a>(
    prefix: &str,
    own_names: impl IntoIterator<Item = &'a str>,
) -> BTreeMap<String, String> {
    let plain = |own: &str| format!("{prefix}__{}", own.replace(|c| !is_allowed(c), "_"));
    let mut names: BTreeMap<_, _> =
        own_names.into_iter().map(|own| (own.to_owned(), plain(own))).collect();
    // Some file systems ignore case. Of the rivals for a file, only one that needs no change keeps it.
    let mut rivals = BTreeMap::<_, usize>::new();
    names.values().for_each(|name| *rivals.entry(name.to_ascii_lowercase()).or_default() += 1);
    for (own, name) in &mut names {
        let file = name.to_ascii_lowercase();
        let keeps_file = rivals.get(&file) == Some(&1) || file.ends_with(own.as_str());
        if !keeps_file || !own.is_ascii() || name.len() > MAX_BYTES {
            let words = own.split(|c| !is_allowed(c)).filter(|word| !word.is_empty());
            let room = MAX_BYTES.saturating_sub(prefix.len() + "___".len() + DIGEST_DIGITS);
            let start: String =
                words.flat_map(|word| word.chars().chain(['_'])).take(room).collect();
            let digest: String =
                Digest::of_bytes(own.as_bytes()).hex().chars().take(DIGEST_DIGITS).collect();
            let start = start.trim_end_matches('_');
            *name = format!("{prefix}__{start}{}{digest}", if start.is_empty() { "" } else { "_" });
        }
    }
    names
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn a_name_changes_no_more_than_it_must() {
        let names = tool_names("p", ["getUser", "repo.list", "a_b", "a.b", "天气"]);
        assert_eq!(names["getUser"], "p__getUser");
        assert_eq!(names["repo.list"], "p__repo_list");
        assert_eq!(names["a_b"], "p__a_b");
        assert_eq!(names["a.b"], "p__a_b_2e7336dc");
        assert_eq!(names["天气"], tool_names("p", ["天气"])["天气"]);
    }

    #[test]
    fn names_are_portable_and_distinct_in_any_case() {
        let long = "a".repeat(70);
        let (one, other) = (format!("{long}1"), format!("{long}2"));
        let own = ["a.b", "a b", "a_b", "A_b", "天气", "新闻", "é", ".", "_", &one, &other];
        let names = tool_names("server", own);
        assert!(names.values().all(|name| is_portable(name)), "{names:?}");
        let files: BTreeSet<_> = names.values().map(|name| name.to_lowercase()).collect();
        assert_eq!(files.len(), own.len());
    }
}
