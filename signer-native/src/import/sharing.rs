//! Keeps the tools of a server that holds a session in one process.
//!
//! Tools share a process only at the same reach. So each is drafted with the reach of all, as
//! capabilities of its own, where the reviewer and the policy both see it.

use std::collections::BTreeSet;

use super::{
    arguments::{any_of, words},
    proposal::Proposal,
};

/// A tool with such a word in its name sets up what the later calls work on.
const SESSION_WORDS: &str =
    "attach authenticate connect disconnect launch login logout navigate session";
/// The capabilities that decide confinement. Any that starts with `net.` gives the whole network.
const REACH: [&str; 3] = ["fs.read", "fs.write", "net.read"];

pub(super) fn opens_session(name: &str) -> bool {
    any_of(&words(name), SESSION_WORDS)
}

/// What any one of these tools may reach.
pub(super) fn joint_reach(proposals: &[Proposal]) -> BTreeSet<&'static str> {
    proposals.iter().flat_map(reach).collect()
}

pub(super) fn reach(proposal: &Proposal) -> BTreeSet<&'static str> {
    REACH.into_iter().filter(|name| proposal.capabilities.contains(name)).collect()
}

/// Gives a tool the reach of the process that it shares.
pub(super) fn join(proposal: &mut Proposal, joint: &BTreeSet<&'static str>) {
    let gained: Vec<_> = joint.difference(&reach(proposal)).copied().collect();
    if !gained.is_empty() {
        let note = format!("it has {} only because it shares a process", gained.join(" and "));
        proposal.notes.push(note);
        proposal.capabilities.extend(gained);
        proposal.capabilities.sort_unstable();
    }
}
