//! Where a project's state belongs, and where it was last.

use super::{
    KEYS, LINKED, MOVED,
    files::{self, name, parent},
    git::{self, Checkout},
};
use crate::project::{Layout, Store};

pub(super) struct Location {
    /// Where the state belongs.
    pub(super) folder: String,
    /// `.toolstamp`.
    pub(super) own: String,
    /// Nearest first.
    pub(super) checkouts: Vec<Checkout>,
    /// Whether `folder` is none of the places that are looked at anyway.
    pub(super) is_elsewhere: bool,
    /// The place that holds a complete state or the note of its move, or else the default place.
    pub(super) last: String,
    /// What that note says.
    pub(super) moved_to: Option<String>,
    /// Whether the user named `folder`.
    pub(super) is_named: bool,
}

impl Location {
    pub(super) fn of(store: &dyn Store, layout: &Layout) -> Self {
        let (own, checkouts) = (layout.own_folder(), Checkout::around(store, &layout.root));
        // A tool can run `git init`, so an older place is believed before a newer one.
        let in_git = checkouts.iter().rev().map(|checkout| checkout.state_of(&layout.root));
        let places: Vec<_> = [own.clone()].into_iter().chain(in_git).collect();
        let default = places.last().unwrap_or(&own);
        let is_complete = |place: &str| {
            let may_be_committed = place == own && !checkouts.is_empty();
            let mut keys = files::keys(store, place);
            keys.any(|key| !may_be_committed || files::is_own(store, &key))
        };
        let found = places.iter().find(|at| is_complete(at) || moved_to(store, at).is_some());
        let found = found.cloned().or_else(|| before_renaming(store, &own, checkouts.first()?));
        let last = found.unwrap_or_else(|| default.clone());
        let moved_to = moved_to(store, &last);
        let named = layout.named_state.as_ref().map(|at| files::real(store, &layout.root, at));
        let is_named = named.is_some();
        let folder = named.or_else(|| moved_to.clone()).unwrap_or_else(|| default.clone());
        let is_elsewhere = !places.contains(&folder);
        Self { folder, own, checkouts, is_elsewhere, last, moved_to, is_named }
    }

    /// Whether the state lies in git's folder, which git itself never changes.
    pub(super) fn is_in_git(&self) -> bool {
        self.checkouts.iter().any(|checkout| parent(&self.folder) == checkout.states())
    }
}

/// The note in a state's folder that says where it went.
pub(super) fn note(state: &str) -> String {
    format!("{state}/{MOVED}/to")
}

fn moved_to(store: &dyn Store, state: &str) -> Option<String> {
    let note = note(state);
    files::is_own(store, &note).then(|| files::line(store, &note))?
}

/// A project that was moved within its checkout took its links along, and they name its state.
fn before_renaming(store: &dyn Store, own: &str, checkout: &Checkout) -> Option<String> {
    let [link, ..] = LINKED;
    let text = files::link(store, &format!("{own}/{link}"))?;
    let old = name(files::state_in(&text, link)?);
    let state = format!("{}/{old}", checkout.states());
    let is_orphan = store.stat(&format!("{}/.toolstamp", checkout.root_of(old)?)).is_err()
        && store.stat(&format!("{state}/{KEYS}")).is_ok();
    let is_committed = || {
        git::tracked(store, own).is_none_or(|all| all.iter().any(|p| p.eq_ignore_ascii_case(link)))
    };
    (is_orphan && !is_committed()).then_some(state)
}
