//! What a system that lacks a mechanism leaves open, in words.

use toolstamp_verifier::documents::scope::Enforcement;

use crate::confine::protocol::Shortfall;

/// What applied to a tool.
pub(super) struct Applied {
    pub(super) namespaces: bool,
    /// The version of Landlock's interface; 0 without it.
    pub(super) landlock: i32,
    /// Whether the filter on sockets is in place, or was not needed.
    pub(super) sockets: bool,
    /// The same for the broker.
    pub(super) broker: bool,
}

/// The first version of Landlock that holds signals.
const SIGNALS: i32 = 6;
/// The first that holds `truncate`.
const TRUNCATION: i32 = 3;

impl Applied {
    pub(super) fn shortfall(&self) -> Option<Shortfall> {
        let enforcement = match self.namespaces {
            true => Enforcement::ExistingPaths,
            false if self.landlock >= TRUNCATION && self.sockets => Enforcement::WholeFolders,
            false => Enforcement::Nothing,
        };
        Some(Shortfall { enforcement, words: self.left_open()? })
    }

    fn left_open(&self) -> Option<String> {
        let Self { namespaces, landlock, sockets, broker } = *self;
        Some(match (namespaces, landlock > 0) {
            (true, true) if sockets && broker => return None,
            (true, true) => "this system refuses a seccomp filter, so a tool can create a denied \
                             path that does not exist yet, and open a virtual machine's sockets"
                .into(),
            (true, false) => "this system has no Landlock, so only namespaces confine tools: one \
                              can create a denied path that does not exist yet"
                .into(),
            (false, true) => {
                let open = [
                    (true, "change the mode and times of any file of yours"),
                    (landlock < TRUNCATION, "empty it"),
                    (landlock < SIGNALS, "signal your other programs"),
                    (!sockets, "use UDP and Unix sockets"),
                ];
                let open: Vec<_> =
                    open.iter().filter(|(is, _)| *is).map(|(_, what)| *what).collect();
                format!(
                    "this system refuses user namespaces, so only Landlock confines tools: one that \
                     is given a folder can also reach the denied paths and the .toolstamp/ inside \
                     it, and any can {}",
                    open.join(", and ")
                )
            }
            (false, false) => "this system has neither Landlock nor user namespaces, so tools can \
                               reach all the files that you can"
                .into(),
        })
    }
}

/// What to do about a mechanism that is missing from those that applied.
pub(in crate::confine) fn remedy(applied: &[String]) -> &'static str {
    let has = |name| applied.iter().any(|one| one == name);
    if !has("mount_namespace") {
        "allow user namespaces: on Ubuntu, give toolstamp an AppArmor profile with \"userns,\"; in \
         a container, use a seccomp profile that allows unshare and mount; elsewhere, set \
         user.max_user_namespaces above 0"
    } else if !has("landlock") {
        "use Linux 5.13 or later, with landlock in the lsm= boot parameter"
    } else {
        "run toolstamp outside the container or supervisor that intercepts its system calls"
    }
}
