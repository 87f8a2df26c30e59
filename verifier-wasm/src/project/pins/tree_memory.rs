//! Decides when a pinned folder is looked at again. That takes a system call for each file, which a
//! start can afford and a call to a running server cannot.

use std::collections::BTreeMap;

use crate::{
    base::Time,
    documents::manifest::Tree,
    project::{Layout, Store, pins::tree::check_tree},
};

/// How long the look that a decision took stands for the start that follows it.
const FRESH_MS: i64 = 250;

/// Why the gate is asked.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Occasion {
    /// For an answer that nothing will confirm later.
    #[default]
    Check,
    /// For a call that the host runs. A server's folders are looked at when it starts.
    Dispatch,
    /// For a list, which starts nothing by itself.
    List,
}

#[derive(Default)]
pub(crate) struct TreeMemory {
    occasion: Occasion,
    /// Counts the occasions. Within one, many tools share a look.
    turn: u64,
    looks: BTreeMap<(String, Tree), Look>,
}

struct Look {
    turn: u64,
    ended: Time,
    result: Result<(), String>,
}

impl TreeMemory {
    pub(crate) fn begin(&mut self, occasion: Occasion) {
        (self.occasion, self.turn) = (occasion, self.turn + 1);
    }

    /// `for_server` tells that [`Self::before_start`] will be asked before anything runs from it.
    pub(crate) fn check(
        &mut self,
        store: &dyn Store,
        layout: &Layout,
        tree: (String, Tree),
        for_server: bool,
    ) -> Result<(), String> {
        let may_wait = match self.occasion {
            Occasion::Check => false,
            Occasion::Dispatch => for_server,
            Occasion::List => true,
        };
        let stands = |look: &&Look| look.turn == self.turn || (may_wait && look.result.is_ok());
        match self.looks.get(&tree).filter(stands) {
            Some(look) => look.result.clone(),
            None => self.look(store, layout, tree),
        }
    }

    pub(crate) fn before_start(
        &mut self,
        store: &dyn Store,
        layout: &Layout,
        tree: (String, Tree),
    ) -> Result<(), String> {
        let age = |look: &Look| store.now().unix_ms() - look.ended.unix_ms();
        let stands = |look: &&Look| look.turn == self.turn && (0..FRESH_MS).contains(&age(look));
        match self.looks.get(&tree).filter(stands) {
            Some(look) => look.result.clone(),
            None => self.look(store, layout, tree),
        }
    }

    fn look(
        &mut self,
        store: &dyn Store,
        layout: &Layout,
        tree: (String, Tree),
    ) -> Result<(), String> {
        let result = check_tree(store, layout, &tree.0, &tree.1);
        self.looks
            .insert(tree, Look { turn: self.turn, ended: store.now(), result: result.clone() });
        result
    }
}
