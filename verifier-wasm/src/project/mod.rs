//! The life of a call: refresh what changed, decide, spend the approval, record, make the
//! [`Ticket`], record the outcome.
//!
//! A host implements [`Store`] and drives a [`Gatekeeper`]. Where the host must wait, for the disk
//! or for a server, it is handed a [`Progress`] that only the answer takes further.

mod approvals;
mod chain;
mod layout;
mod loader;
mod log;
mod machine;
mod offers;
mod progress;
mod recording;
mod stamps;
mod store;
mod survey;

use std::cell::RefCell;

pub use approvals::{APPROVAL_SUFFIX, REQUEST_SUFFIX};
pub use layout::{EXTENSIONS, Layout};
pub use progress::{Inquiry, Pending, Progress, Refusal, Request, Ticket};
pub use store::{Chore, Fault, Handle, Listed, Stat, Store};

use self::{
    loader::Loader,
    log::Log,
    machine::{Machine, Memory},
    progress::{Attempt, Stage},
};
use crate::{
    documents::{Decision, Reason, record::Record},
    gate::{Call, Clearance, Job, Judgement, Permit, Served},
    signed::Provenance,
};

/// How long a decision stands while a server is asked. After that, paths and pins are looked at again.
const DECISION_LIFE_MS: i64 = 250;

/// A project, ready to decide calls. Each decision rests on the files as they are at that moment.
pub struct Gatekeeper<S: Store> {
    store: S,
    layout: Layout,
    loader: Loader,
    memory: RefCell<Memory>,
    log: Log,
    /// The place among the manifests at which the next poll goes on.
    polled: usize,
}

/// Why a project does not open.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum OpenError {
    /// This root has no `.toolstamp/`.
    #[error("{0} has no .toolstamp folder; run `toolstamp init` there")]
    NoProject(String),
    /// The trust store is empty, or the policy or the scope is invalid.
    #[error("{0}")]
    Configuration(String),
}

impl<S: Store> Gatekeeper<S> {
    /// Reads the configuration. Nothing is written before the first call.
    pub fn open(store: S, layout: Layout) -> Result<Self, OpenError> {
        if !store.stat(&layout.own("")).is_ok_and(|stat| !stat.is_file) {
            return Err(OpenError::NoProject(layout.root));
        }
        let (loader, log) = (Loader::new(&store, &layout), Log::new(layout.own("audit")));
        match loader.gate.problem() {
            Some(problem) => Err(OpenError::Configuration(problem.into())),
            None => Ok(Self { store, layout, loader, memory: RefCell::default(), log, polled: 0 }),
        }
    }

    /// The decision alone. Nothing is written, no server is asked and no approval is spent.
    pub fn check(&mut self, request: &Request) -> Decision {
        self.refresh(&request.tool);
        let machine = self.machine(Served::NotAsked, request.approval.as_deref());
        self.loader.gate.check(&self.call(request), &machine)
    }

    /// Begins a call whose tool the host runs in its own way.
    pub fn authorize(&mut self, request: Request) -> Progress {
        self.decide(Attempt { request, dispatches: false, served: None })
    }

    /// Begins a call whose tool the host runs as the manifest's `run` says.
    pub fn dispatch(&mut self, request: Request) -> Progress {
        self.decide(Attempt { request, dispatches: true, served: None })
    }

    /// Goes on with what the server lists, or [`Served::NotAsked`] if it gave no answer.
    pub fn listed(&mut self, inquiry: Inquiry, served: Served) -> Progress {
        let Inquiry { mut attempt, judgement, clearance, generation } = inquiry;
        self.refresh(&attempt.request.tool);
        let age = self.store.now().unix_ms() - judgement.record.time.unix_ms();
        let stands = generation == self.loader.generation && (0..DECISION_LIFE_MS).contains(&age);
        attempt.served = Some((clearance, served));
        match judgement.confirmed_by(served).filter(|_| stands) {
            Some(judgement) => self.commit(attempt, judgement),
            None => self.decide(attempt),
        }
    }

    /// Begins the start of a cleared tool's server. It ends in a ticket once it is recorded.
    pub fn start(&mut self, clearance: Clearance) -> Progress {
        let (record, documents) = clearance.start(self.store.now());
        let detail = "the server may start".into();
        self.write(Box::new(Pending {
            attempt: None,
            decision: Decision::new(Reason::Allowed, Provenance::ProvenanceValid, detail),
            permit: Some(Permit::to_start(clearance)),
            request: None,
            marker: None,
            stage: Stage::Unwritten { record, documents, doing: None },
        }))
    }

    /// A server is asked only about a call that passes every other check, and is asked again if
    /// the documents changed meanwhile.
    fn decide(&mut self, attempt: Attempt) -> Progress {
        let Attempt { request, served, .. } = &attempt;
        self.refresh(&request.tool);
        let answer = served.as_ref().map_or(Served::NotAsked, |(_, answer)| *answer);
        let machine = self.machine(answer, request.approval.as_deref());
        let judgement = self.loader.gate.decide(&self.call(request), &machine);
        let needs_server = |permit: &&Permit| {
            let was_asked = served.as_ref().is_some_and(|(then, _)| then == permit.clearance());
            matches!(permit.job(), Job::Send(_) | Job::Unconfirmed) && !was_asked
        };
        match judgement.permit().filter(|_| attempt.dispatches).filter(needs_server) {
            None => self.commit(attempt, judgement),
            Some(_) if served.is_some() => self.decide(Attempt { served: None, ..attempt }),
            Some(permit) => {
                let (clearance, generation) = (permit.clearance().clone(), self.loader.generation);
                Progress::Listing(Inquiry { attempt, judgement, clearance, generation }.into())
            }
        }
    }

    fn commit(&mut self, attempt: Attempt, judgement: Judgement) -> Progress {
        let marker = judgement.approval_nonce().map(|nonce| approvals::marker(&self.layout, nonce));
        let Judgement { decision, record, documents, request, permit } = judgement;
        self.write(Box::new(Pending {
            attempt: Some(attempt),
            decision,
            permit,
            request,
            marker: marker.map(|path| (path, false)),
            stage: Stage::Unwritten {
                record: Record::Decision(record.into()),
                documents,
                doing: None,
            },
        }))
    }

    fn refresh(&mut self, tool: &str) {
        self.loader.refresh_config(&self.store, &self.layout);
        self.loader.refresh_tool(&self.store, &self.layout, tool);
    }

    fn call<'a>(&self, request: &'a Request) -> Call<'a> {
        let Request { tool, agent, arguments, .. } = request;
        Call { tool, agent, arguments, time: self.store.now() }
    }

    fn machine<'a>(&'a self, served: Served, approval: Option<&'a [u8]>) -> Machine<'a> {
        let Self { store, layout, loader, memory, .. } = self;
        Machine { store, layout, loader, memory, served, approval }
    }
}

impl<S: Store> Drop for Gatekeeper<S> {
    fn drop(&mut self) {
        self.log.close(&self.store);
    }
}
