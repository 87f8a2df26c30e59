//! Whose each approver's key is. Its file is named for the person, as in `dana.pub`.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    base::{Digest, text::folded},
    signed::{PublicKey, TrustStore},
};

/// Each approver's key, with every name that it is filed under.
#[derive(Default)]
pub(super) struct KeyOwners(BTreeMap<Digest, BTreeSet<String>>);

impl KeyOwners {
    pub(super) fn new(approvers: &[(String, Vec<u8>)], signers: &[(String, Vec<u8>)]) -> Self {
        let mut owners = Self::default();
        for (key, name) in named(approvers) {
            owners.0.entry(key).or_default().insert(name);
        }
        for (key, name) in named(signers).filter(|_| !approvers.is_empty()) {
            owners.0.entry(key).and_modify(|names| _ = names.insert(name));
        }
        owners
    }

    /// The keys that cannot approve this person's request, being their own. Someone who is the only
    /// approver works alone, unless they came to the gate as one of a team.
    pub(super) fn barred(&self, person: Option<&str>, is_signed_in: bool) -> Vec<Digest> {
        let Some(person) = person.map(folded) else { return Vec::new() };
        let own = self.0.iter().filter(|(_, names)| names.iter().any(|name| is_of(name, &person)));
        let own: Vec<_> = own.map(|(key, _)| *key).collect();
        if is_signed_in || own.len() < self.0.len() { own } else { Vec::new() }
    }
}

fn named(files: &[(String, Vec<u8>)]) -> impl Iterator<Item = (Digest, String)> {
    let keys = files.iter().filter(|(name, _)| TrustStore::is_key_file(name));
    keys.filter_map(|(name, file)| {
        Some((PublicKey::parse(file).ok()?.id(), folded(name.rsplit_once('.')?.0)))
    })
}

/// `dana`, `dana+laptop` and `dana@example.com` are all keys of `dana` and of `dana@example.com`.
fn is_of(key: &str, person: &str) -> bool {
    let owner = key.split_once('+').map_or(key, |(owner, _)| owner);
    let is_short_for = |short, long: &str| long.split_once('@').is_some_and(|(at, _)| at == short);
    key == person || owner == person || is_short_for(owner, person) || is_short_for(person, owner)
}
