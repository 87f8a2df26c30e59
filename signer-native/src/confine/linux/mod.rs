//! Confinement on Linux: namespaces hide what is out of reach, and Landlock refuses it.
//!
//! Landlock alone can only add rights below a folder, so it takes mounts to cut a denied folder or
//! `.toolstamp/` out of a granted one, and the broker to keep one from being made.

mod broker;
mod explain;
mod filter;
mod gaps;
mod landlock;
mod layout;
mod links;
mod mount_sources;
mod mounts;
mod namespaces;
mod placeholder;
mod remount;
mod search;
mod signals;
mod system;
mod view;
mod watch;
mod withheld;
mod worktree;

use std::{
    fs::File,
    io,
    os::{
        fd::{AsFd, BorrowedFd},
        unix::net::UnixStream,
    },
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};
use rustix::{
    process::{self, DumpableBehavior, Signal},
    thread::{self, CapabilitySet, CapabilitySets},
};
use toolstamp_verifier::documents::{manifest::Access, scope::Enforcement};

use self::{
    broker::Broker,
    gaps::Applied,
    layout::{Content, Layout},
    namespaces::Namespaces,
    placeholder::Placeholders,
};
pub(super) use self::{explain::explain, gaps::remedy, watch::Watch};
pub(crate) use self::{
    signals::{mirror, relay, relay_signals},
    watch::expect_many_calls,
};
use super::{
    Plan, fd_passing,
    protocol::{Mode, NoNamespaces, Shortfall},
};

/// Still this program when an upgrade has replaced its file.
pub(crate) fn this_program() -> io::Result<PathBuf> {
    Ok("/proc/self/exe".into())
}

pub(super) struct Sandbox {
    layout: Layout,
    temp: PathBuf,
    broker: Option<Broker>,
    /// Dropped before the placeholders, which cannot be removed from inside.
    namespaces: Option<Namespaces>,
    _placeholders: Placeholders,
}

impl Sandbox {
    /// The supervisor's part, before it forks the init.
    pub(super) fn prepare(plan: &Plan, temp: &Path) -> Result<Self> {
        let layout = Layout::new(plan, Some(temp))?;
        let mut placeholders = Placeholders::default();
        for path in layout.writable().filter(|path| !layout.is_hole(path)) {
            // The tool could not have made it either, and will say so if it tries.
            let _ = placeholders.hold(path);
        }
        let namespaces = plan.namespaces.then(|| Namespaces::enter(plan.network));
        let namespaces = namespaces.transpose().context(NoNamespaces)?;
        Ok(Self {
            layout,
            temp: temp.into(),
            broker: None,
            namespaces,
            _placeholders: placeholders,
        })
    }

    /// The init's part. Returns the names of what applied, and what did not in words.
    pub(super) fn enter(
        &self,
        plan: &Plan,
        supervisor: UnixStream,
    ) -> Result<(Vec<String>, Option<Shortfall>)> {
        if plan.namespaces {
            process::set_parent_process_death_signal(Some(Signal::KILL))?;
            view::enter(&self.layout)?;
        }
        drop_privileges()?;
        // A rehearsal has nothing to guard, but must find out whether it could.
        let is_needed = !self.layout.brokered.is_empty() || plan.program.is_none();
        let listener = (plan.namespaces && is_needed).then(broker::install).and_then(Result::ok);
        listener
            .as_ref()
            .map(|listener| fd_passing::send(supervisor, &[listener.as_fd()]))
            .transpose()?;
        let landlock = landlock::restrict(&self.layout, plan, listener.is_some())?;
        let sockets = filter::close_sockets(filter::Sockets::of(plan, landlock)).is_ok();
        if plan.mode == Mode::Terminal {
            filter::forbid_typing()
                .context("cannot keep the program from typing into the terminal")?;
        }
        let broker = listener.is_some() || !is_needed;
        let names = [
            ("mount_namespace", plan.namespaces),
            ("pid_namespace", plan.namespaces),
            ("network_namespace", plan.namespaces && !plan.network),
            ("landlock", landlock > 0),
        ];
        let names = names.into_iter().filter(|(_, applied)| *applied).map(|(name, _)| name.into());
        let applied = Applied { namespaces: plan.namespaces, landlock, sockets, broker };
        let shortfall = applied.shortfall();
        if let Some(less) =
            shortfall.as_ref().filter(|_| !plan.best_effort && plan.program.is_some())
            && let Some(open) = self.left_open(less.enforcement, plan)
        {
            bail!(
                "this system cannot confine the tool, which could {open}; \"confinement\": \"best_effort\" in the policy runs it all the same"
            );
        }
        Ok((names.collect(), shortfall))
    }

    /// The gate has asked the same of the tool's reach. This also knows the system's folders, the
    /// tool's toolchain, and what applied just now.
    fn left_open(&self, by: Enforcement, plan: &Plan) -> Option<String> {
        let folders =
            self.layout.entries.iter().filter(|(path, _)| **path != self.temp && path.is_dir());
        let given = folders.filter_map(|(path, content)| match content {
            Content::Read => Some((path.to_str()?, Access::Read)),
            Content::Write => Some((path.to_str()?, Access::Write)),
            _ => None,
        });
        by.leaves_open(&self.layout.withheld.judge, given, plan.proxy.is_some())
    }

    /// The supervisor's part again, once it has forked. It waits until the init is in the view.
    pub(super) fn take_post(&mut self, init: UnixStream) -> io::Result<()> {
        if self.namespaces.is_some() {
            Namespaces::stand_by()?;
            self.broker = fd_passing::receive(init)?.pop().map(Broker::new);
        }
        Ok(())
    }

    /// Readable when the tool waits for [`Self::answer`].
    pub(super) fn requests(&self) -> Option<BorrowedFd<'_>> {
        self.broker.as_ref().map(AsFd::as_fd)
    }

    pub(super) fn answer(&self) {
        if let Some((broker, namespaces)) = self.broker.as_ref().zip(self.namespaces.as_ref()) {
            broker.answer(&self.layout, &namespaces.processes);
        }
    }

    /// Covers what has been made or replaced. After an error, the tool must be started again.
    pub(super) fn renew(&mut self, plan: &Plan) -> Result<()> {
        let Some(namespaces) = &mut self.namespaces else { return Ok(()) };
        let root = File::open("/")?.into();
        let remounted = namespaces.step_outside().map_err(Into::into).and_then(|()| {
            let layout = Layout::new(plan, Some(&self.temp))?;
            remount::remount(&layout, &root, namespaces).map(|()| layout)
        });
        if namespaces.step_inside().and_then(|()| Namespaces::stand_by()).is_err() {
            // From outside, the broker would make the tool's files past its covers.
            self.broker = None;
        }
        self.layout = remounted?;
        Ok(())
    }
}

fn drop_privileges() -> io::Result<()> {
    // The init holds the socket to the parent, which the tool must not borrow through /proc.
    process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    // Otherwise root would get its capabilities back by starting a program.
    thread::set_no_new_privs(true)?;
    let none = CapabilitySet::empty();
    let sets = CapabilitySets { effective: none, permitted: none, inheritable: none };
    Ok(thread::set_capabilities(None, sets)?)
}
