//! Vouching that outlasts a process. No text is kept: only a digest of each word that could be an
//! address, salted with its conversation.

use std::collections::BTreeSet;

use super::{Gatekeeper, Layout, Store, store::read_document};
use crate::{
    base::{Digest, vouched::tokens},
    documents::history::ledger_names,
};

/// Of one message. A word beyond it can only cause a question.
const MAX_WORDS: usize = 2000;

/// What is kept for one conversation.
pub(super) struct Words {
    ledger: String,
    digests: BTreeSet<String>,
}

impl<S: Store> Gatekeeper<S> {
    /// Like [`vouch`](Self::vouch), for the calls of later processes, and for addresses only: words
    /// with `@`, `.` or `/` in them, and numbers.
    pub fn vouch_lastingly(
        &mut self,
        agent: &str,
        conversation: &str,
        text: &str,
    ) -> Result<(), String> {
        let [ledger, _] = ledger_names(agent, Some(conversation));
        let mut kept = Words::read(&self.store, &self.layout, &ledger);
        let digests =
            tokens(text).filter(|word| is_address(word)).map(|word| digest(&ledger, word));
        let new = digests.filter(|digest| kept.digests.insert(digest.clone())).take(MAX_WORDS);
        let lines: String = new.map(|digest| digest + "\n").collect();
        match lines.is_empty() {
            true => Ok(()),
            false => self.append_among_calls(&path(&self.layout, &ledger), lines.as_bytes()),
        }
    }
}

impl Words {
    pub(super) fn read(store: &dyn Store, layout: &Layout, ledger: &str) -> Self {
        let bytes = read_document(store, &path(layout, ledger)).unwrap_or_default();
        let digests = String::from_utf8_lossy(&bytes).lines().map(Into::into).collect();
        Self { ledger: ledger.into(), digests }
    }

    pub(super) fn holds(&self, value: &str) -> bool {
        self.digests.contains(&digest(&self.ledger, value))
    }
}

fn is_address(word: &str) -> bool {
    word.contains(['@', '.', '/']) || word.chars().all(|c| c.is_ascii_digit() || "+-".contains(c))
}

fn digest(ledger: &str, word: &str) -> String {
    Digest::of_value(&serde_json::json!([ledger, word])).hex()
}

fn path(layout: &Layout, ledger: &str) -> String {
    layout.own(&format!("calls/{}.words", Digest::of_bytes(ledger.as_bytes()).hex()))
}
