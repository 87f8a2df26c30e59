//! Keeps the tools of a server that holds a session in one process.
//!
//! Tools share a process only at the same reach. So each is drafted with the reach of all, as
//! capabilities of its own, where the reviewer and the policy both see it.

use std::collections::BTreeSet;

use toolstamp_verifier::{documents::manifest::Tier, review::definition::Definition};

use super::{
    arguments::{any_of, words},
    proposal::{Proposal, Setting},
};

/// A tool with such a word in its name sets up what the later calls work on.
const SESSION_WORDS: &str =
    "attach authenticate connect disconnect launch login logout navigate session";
/// The capabilities that decide confinement. Any that starts with `net.` gives the whole network.
const REACH: [&str; 3] = ["fs.read", "fs.write", "net.read"];

#[derive(Default)]
pub(super) struct Sharing {
    /// What every tool gets.
    joint: BTreeSet<&'static str>,
    /// It runs as one process that changes things, so what it saves in its `HOME` should last.
    /// Between processes of different reach, a shared folder would be a way round the difference.
    pub(super) keeps_state: bool,
    /// The reach that all of its tools have, if they have but one.
    common: Option<BTreeSet<&'static str>>,
    pub(super) has_network: bool,
    pub(super) note: Option<String>,
}

impl Sharing {
    pub(super) fn of(definitions: &[Definition], setting: Setting, stores_in_root: bool) -> Self {
        let proposals =
            definitions.iter().map(|one| Proposal::new(&one.name, &one.members, setting));
        let proposals: Vec<_> = proposals.collect();
        let reaches: BTreeSet<_> = proposals.iter().map(reach).collect();
        let holds_session = !setting.hosted
            && definitions.iter().any(|definition| any_of(&words(&definition.name), SESSION_WORDS));
        let is_joined = holds_session && reaches.len() > 1;
        let mut joint: BTreeSet<_> =
            reaches.iter().flatten().copied().filter(|_| is_joined).collect();
        joint.extend(["fs.read", "fs.write"].into_iter().filter(|_| stores_in_root));
        let note = is_joined.then(|| {
            let all = joint.iter().copied().collect::<Vec<_>>().join(", ");
            format!(
                "it seems to hold a session, so its tools share one process, and each has {all}"
            )
        });
        let writes =
            proposals.iter().flat_map(|one| &one.capabilities).any(|c| c.ends_with(".write"));
        let keeps_state = writes && !setting.hosted && (is_joined || reaches.len() == 1);
        let all: BTreeSet<_> = reaches.iter().flatten().chain(&joint).copied().collect();
        let has_network = all.contains("net.read");
        let common = (is_joined || reaches.len() == 1).then_some(all);
        Self { joint, keeps_state, common, has_network, note }
    }

    /// Gives a tool the reach of the process that it shares.
    pub(super) fn join(&self, proposal: &mut Proposal) {
        widen(proposal, &self.joint);
    }

    /// The same for a prompt or resources, which may show what the tools have done. Tells whether
    /// it shares their lasting `HOME`.
    pub(super) fn join_extra(&self, proposal: &mut Proposal) -> bool {
        widen(proposal, self.common.as_ref().unwrap_or(&self.joint));
        if reach(proposal).iter().any(|capability| *capability != "fs.read") {
            proposal.tier = proposal.tier.max(Tier::Medium);
        }
        self.keeps_state && self.common == Some(reach(proposal))
    }
}

fn widen(proposal: &mut Proposal, to: &BTreeSet<&'static str>) {
    let gained: Vec<_> = to.difference(&reach(proposal)).copied().collect();
    if !gained.is_empty() {
        let note = format!("it has {} only because its server needs that", gained.join(", "));
        proposal.notes.push(note);
        proposal.capabilities.extend(gained);
        proposal.capabilities.sort_unstable();
    }
}

fn reach(proposal: &Proposal) -> BTreeSet<&'static str> {
    REACH.into_iter().filter(|name| proposal.capabilities.contains(name)).collect()
}
