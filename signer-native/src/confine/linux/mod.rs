//! Confinement on Linux: namespaces hide what is out of reach, and Landlock refuses it.
//!
//! Landlock alone can only add rights below a folder, so it takes mounts to cut a denied folder or
//! `.toolstamp/` out of a granted one.

mod landlock;
mod layout;
mod links;
mod mounts;
mod placeholder;
mod view;

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use rustix::{
    process::{self, DumpableBehavior, Signal},
    thread::{self, CapabilitySet, CapabilitySets, UnshareFlags},
};

use self::{layout::Layout, placeholder::Placeholders};
use super::{Plan, protocol::NoNamespaces};

/// Still this program when an upgrade has replaced its file.
pub(super) fn this_program() -> io::Result<PathBuf> {
    Ok("/proc/self/exe".into())
}

pub(super) struct Sandbox {
    layout: Layout,
    _placeholders: Placeholders,
}

impl Sandbox {
    /// The warden's part, before it forks the keeper.
    pub(super) fn prepare(plan: &Plan, temp: &Path) -> Result<Self> {
        let layout = Layout::new(plan, temp)?;
        let mut placeholders = Placeholders::default();
        for path in layout.writable() {
            // The tool could not have made it either, and will say so if it tries.
            let _ = placeholders.hold(path);
        }
        if plan.namespaces {
            for path in &layout.guarded {
                let failed = || format!("cannot keep the tool out of {}", path.display());
                placeholders.hold(path).with_context(failed)?;
            }
            enter_namespaces(plan.network).context(NoNamespaces)?;
        }
        Ok(Self { layout, _placeholders: placeholders })
    }

    /// The keeper's part. Returns the names of what applied, and what did not in words.
    pub(super) fn enter(&self, plan: &Plan) -> Result<(Vec<String>, Option<String>)> {
        let mut applied = Vec::new();
        if plan.namespaces {
            process::set_parent_process_death_signal(Some(Signal::KILL))?;
            unshare(UnshareFlags::NEWNS).context(NoNamespaces)?;
            view::enter(&self.layout)?;
            applied.extend(["mount_namespace", "pid_namespace"]);
            applied.extend((!plan.network).then_some("network_namespace"));
        }
        let landlocked = landlock::restrict(&self.layout, plan)?;
        applied.extend(landlocked.then_some("landlock"));
        drop_privileges()?;
        let shortfall = shortfall(plan.namespaces, landlocked).map(str::to_owned);
        Ok((applied.into_iter().map(str::to_owned).collect(), shortfall))
    }
}

fn shortfall(namespaces: bool, landlock: bool) -> Option<&'static str> {
    match (namespaces, landlock) {
        (true, true) => None,
        (true, false) => Some("this system has no Landlock, so only namespaces confine tools"),
        (false, true) => Some(
            "this system refuses user namespaces, so only Landlock confines tools: one that is \
             given a folder can also reach the denied paths and the .toolstamp/ inside it",
        ),
        (false, false) => Some(
            "this system has neither Landlock nor user namespaces, so tools can reach all that \
             you can",
        ),
    }
}

/// The user keeps their own ids, so the files that a tool makes are theirs.
fn enter_namespaces(network: bool) -> io::Result<()> {
    let (user, group) = (process::geteuid().as_raw(), process::getegid().as_raw());
    let mut flags = UnshareFlags::NEWUSER | UnshareFlags::NEWPID | UnshareFlags::NEWIPC;
    flags.set(UnshareFlags::NEWNET, !network);
    unshare(flags)?;
    fs::write("/proc/self/setgroups", "deny")?;
    fs::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
    fs::write("/proc/self/gid_map", format!("{group} {group} 1"))
}

fn unshare(namespaces: UnshareFlags) -> io::Result<()> {
    #[expect(unsafe_code, reason = "rustix marks the call unsafe for the sake of one flag")]
    // SAFETY: that flag is `FILES`, and the callers pass only namespaces.
    Ok(unsafe { thread::unshare_unsafe(namespaces) }?)
}

fn drop_privileges() -> io::Result<()> {
    // The keeper holds the socket to the parent, which the tool must not borrow through /proc.
    process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    // Otherwise root would get its capabilities back by starting a program.
    thread::set_no_new_privs(true)?;
    let none = CapabilitySet::empty();
    let sets = CapabilitySets { effective: none, permitted: none, inheritable: none };
    Ok(thread::set_capabilities(None, sets)?)
}
