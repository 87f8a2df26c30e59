//! Measures a running tool, and ends it when it is over a limit.

use std::{
    io,
    sync::{
        Arc, OnceLock, Weak,
        atomic::{AtomicBool, Ordering},
    },
    thread,
    time::{Duration, Instant},
};

use toolstamp_verifier::documents::manifest::{Resource, ResourceLimits};

use super::tree::Tree;

/// The kernel counts processor time in steps of this length.
const INTERVAL: Duration = Duration::from_millis(10);
/// A server that used no processor time in the last interval is looked at less often.
const IDLE_INTERVAL: Duration = Duration::from_millis(50);
/// Measuring takes no more than about a tenth of a processor, however many processes there are.
const REST_FACTOR: u32 = 9;
const LONGEST_REST: Duration = Duration::from_millis(200);

/// Measures on a thread of its own, which a busy event loop cannot hold up, until it is dropped.
pub(in crate::confine) struct Meter(Arc<Shared>);

#[derive(Default)]
struct Shared {
    call_began: AtomicBool,
    exceeded: OnceLock<Resource>,
}

impl Meter {
    /// Where /proc hides other users' processes, it hides the init too.
    pub(in crate::confine) fn is_available() -> bool {
        procfs::process::Process::new(1).and_then(|first| first.stat()).is_ok()
    }

    pub(in crate::confine) fn start(supervisor: u32, limits: ResourceLimits) -> io::Result<Self> {
        let (shared, tree) = (Arc::new(Shared::default()), Tree::below(supervisor)?);
        let weak = Arc::downgrade(&shared);
        thread::Builder::new().name("meter".into()).spawn(move || watch(tree, limits, &weak))?;
        Ok(Self(shared))
    }

    /// A server has its processor time afresh for each call.
    pub(in crate::confine) fn begin_call(&self) {
        self.0.call_began.store(true, Ordering::Relaxed);
    }

    /// The limit for which the tool was ended.
    pub(in crate::confine) fn exceeded(&self) -> Option<Resource> {
        self.0.exceeded.get().copied()
    }
}

fn watch(mut tree: Tree, limits: ResourceLimits, shared: &Weak<Shared>) {
    let (mut cpu_at_call, mut cpu_before, mut was_large) = (0, 0, false);
    while let Some(shared) = shared.upgrade() {
        let started = Instant::now();
        if shared.call_began.swap(false, Ordering::Relaxed) {
            cpu_at_call = cpu_before;
        }
        let usage = tree.measure();
        let is_over = |resource, used| limits.on(resource).is_some_and(|limit| used > limit);
        let is_large = is_over(Resource::MemoryBytes, usage.memory_bytes_at_most)
            && is_over(Resource::MemoryBytes, tree.memory_bytes());
        let exceeded = [
            (Resource::Processes, is_over(Resource::Processes, usage.processes)),
            (Resource::CpuMs, is_over(Resource::CpuMs, usage.cpu_ms.saturating_sub(cpu_at_call))),
            // Twice, since a child that `vfork` has just made shows all of its parent's memory.
            (Resource::MemoryBytes, is_large && was_large),
        ];
        if let Some((resource, _)) = exceeded.into_iter().find(|(_, is_exceeded)| *is_exceeded) {
            let _ = shared.exceeded.set(resource);
            return tree.kill();
        }
        let is_idle = usage.cpu_ms == cpu_before && !is_large && usage.is_asleep;
        (cpu_before, was_large) = (usage.cpu_ms.max(cpu_before), is_large);
        drop(shared);
        let rest = (started.elapsed() * REST_FACTOR).min(LONGEST_REST);
        let least = if is_idle { IDLE_INTERVAL } else { INTERVAL };
        thread::sleep(if is_large { INTERVAL } else { least.max(rest) });
    }
}
