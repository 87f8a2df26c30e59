//! The processes below a supervisor, as /proc shows them from outside the confinement.

use std::{
    collections::{HashMap, HashSet},
    fs, io,
    os::unix::fs::DirEntryExt,
};

use procfs::process::{Process, Stat};
use rustix::process::{Pid, Signal, kill_process};

/// An id can pass to a new process, whose folder in /proc then has another inode.
type Listed = (i32, u64);

pub(super) struct Tree {
    supervisor: i32,
    /// The supervisor's only child. It starts the tool, and inherits its orphans.
    init: Option<i32>,
    /// When each process of the tree started, which tells it from a later one with its id.
    members: HashMap<i32, u64>,
    /// The rest of the machine's processes, each of which is read only once.
    strangers: HashSet<Listed>,
}

#[derive(Default)]
pub(super) struct Usage {
    pub(super) processes: u64,
    pub(super) cpu_ms: u64,
    /// Counts a page again for each process that has it, and the pages of files too.
    pub(super) memory_bytes_at_most: u64,
    pub(super) is_asleep: bool,
}

impl Tree {
    pub(super) fn below(supervisor: u32) -> io::Result<Self> {
        let supervisor = supervisor.try_into().map_err(io::Error::other)?;
        Ok(Self { supervisor, init: None, members: HashMap::new(), strangers: HashSet::new() })
    }

    pub(super) fn measure(&mut self) -> Usage {
        let (mut usage, mut ticks) = (Usage { is_asleep: true, ..Usage::default() }, 0);
        for stat in self.refresh() {
            // A process that has been waited for lives on in its parent's figures.
            ticks += (stat.cutime + stat.cstime).unsigned_abs();
            if Some(stat.pid) != self.init {
                ticks += stat.utime + stat.stime;
                usage.processes += u64::from(stat.state != 'Z' || stat.num_threads > 1);
                usage.memory_bytes_at_most += resident_bytes(&stat);
                usage.is_asleep &= stat.state == 'S';
            }
        }
        Usage { cpu_ms: ticks * 1000 / procfs::ticks_per_second(), ..usage }
    }

    /// Memory that no file on disk backs, with each shared page counted once. This is slow to read.
    pub(super) fn memory_bytes(&self) -> u64 {
        let tools = self.members.keys().filter(|pid| Some(**pid) != self.init);
        let bytes = |pid: &i32| {
            let process = Process::new(*pid).ok()?;
            // A process can keep its shares to itself, but not its total.
            own_share(&process).or_else(|| Some(resident_bytes(&process.stat().ok()?)))
        };
        tools.filter_map(bytes).sum()
    }

    /// The init goes first: a PID namespace ends with it, and the supervisor then ends its group.
    pub(super) fn kill(&self) {
        for pid in self.init.iter().chain(self.members.keys()) {
            let is_same =
                stat(*pid).is_some_and(|now| self.members.get(pid) == Some(&now.starttime));
            if let Some(pid) = Pid::from_raw(*pid).filter(|_| is_same) {
                let _ = kill_process(pid, Signal::KILL);
            }
        }
    }

    /// Reads the members, each parent before its children, so that none is counted both as a
    /// process and in the figures of a parent that has waited for it since.
    fn refresh(&mut self) -> Vec<Stat> {
        let Ok(listed) = list() else { return Vec::new() };
        self.strangers.retain(|stranger| listed.contains(stranger));
        let mut unknown: Vec<_> = listed.difference(&self.strangers).copied().collect();
        unknown.sort_by_key(|(pid, _)| (self.members.get(pid).copied().unwrap_or(u64::MAX), *pid));
        let mut read: Vec<_> =
            unknown.into_iter().filter_map(|listed| Some((stat(listed.0)?, listed))).collect();
        read.sort_by_key(|(stat, _)| (stat.starttime, stat.pid));

        let mut outside: HashSet<_> = self.strangers.iter().map(|(pid, _)| *pid).collect();
        let (before, mut found) = (std::mem::take(&mut self.members), Vec::new());
        for (stat, listed) in read {
            if stat.ppid == self.supervisor {
                self.init = Some(stat.pid);
            }
            // Without a PID namespace, an orphan is known only by the init's session.
            if self.members.contains_key(&stat.ppid)
                || [Some(stat.pid), Some(stat.session)].contains(&self.init)
                || before.get(&stat.pid) == Some(&stat.starttime)
            {
                self.members.insert(stat.pid, stat.starttime);
                found.push(stat);
            } else if stat.ppid == 0 || outside.contains(&stat.ppid) {
                outside.insert(stat.pid);
                self.strangers.insert(listed);
            }
            // Otherwise its parent has just gone, and it has another by the next time.
        }
        found
    }
}

fn list() -> io::Result<HashSet<Listed>> {
    let listed =
        |entry: fs::DirEntry| Some((entry.file_name().to_str()?.parse().ok()?, entry.ino()));
    Ok(fs::read_dir("/proc")?.flatten().filter_map(listed).collect())
}

fn stat(pid: i32) -> Option<Stat> {
    Process::new(pid).ok()?.stat().ok()
}

/// A process whose first thread has ended shows its memory only through the others.
fn resident_bytes(stat: &Stat) -> u64 {
    let of_threads = || {
        let threads = Process::new(stat.pid).ok()?.tasks().ok()?;
        threads.flatten().filter_map(|thread| Some(thread.stat().ok()?.rss)).find(|rss| *rss > 0)
    };
    let pages = if stat.state == 'Z' { of_threads().unwrap_or(0) } else { stat.rss };
    pages.saturating_mul(procfs::page_size())
}

fn own_share(process: &Process) -> Option<u64> {
    let rollup = process.smaps_rollup().ok()?.memory_map_rollup;
    let figures = &rollup.iter().next()?.extension.map;
    ["Pss_Anon", "Pss_Shmem", "SwapPss"].iter().map(|name| figures.get(*name)).sum()
}
