//! Gives the verifier's gate its inputs from disk, and records what it decides.

mod approvals;
mod chain;
mod documents;
mod host;
mod log;
mod pins;
mod stamps;

use std::{
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
    time::Instant,
};

use anyhow::{Result, bail};
use toolstamp_verifier::{
    Decision, Time,
    documents::{
        manifest::Manifest,
        record::{Outcome, Record},
    },
    gate::{Call, Clearance, Judgement, Permit, Served},
};

pub(crate) use self::approvals::{approval_beside, pending_requests};
use self::{
    approvals::Approvals,
    documents::Documents,
    host::Machine,
    log::{Log, Place},
    pins::PinCache,
};
use crate::{
    store::{clock, lock, project::Project},
    terminal,
};

/// A project, ready to decide calls. Each decision rests on the files as they are at that moment.
pub(crate) struct Gate {
    root: PathBuf,
    documents: Mutex<Documents>,
    approvals: Approvals,
    pins: PinCache,
    log: Log,
}

/// A call, as its caller states it.
#[derive(Clone, Copy)]
pub(crate) struct Request<'a> {
    pub(crate) tool: &'a str,
    pub(crate) agent: &'a str,
    pub(crate) arguments: &'a [u8],
    pub(crate) approval: Option<&'a [u8]>,
}

/// A call that may not run.
pub(crate) struct Refusal {
    pub(crate) decision: Decision,
    /// Where the request for a person's approval was left.
    pub(crate) approval_request: Option<PathBuf>,
}

/// An allowed call whose decision is on disk. Nothing runs without one.
pub(crate) struct Ticket {
    pub(crate) decision: Decision,
    permit: Permit,
    place: Place,
    issued: Instant,
}

impl Gate {
    /// Fails on an empty trust store or an invalid policy.
    pub(crate) fn open(project: &Project) -> Result<Self> {
        let root = project.real_root()?;
        if !project.dir().is_dir() {
            bail!(
                "{} has no .toolstamp folder; run `toolstamp init` there, or name the project with -C DIR",
                root.display()
            );
        }
        Ok(Self {
            documents: Documents::open(project, &root)?.into(),
            approvals: Approvals::new(project.approvals_dir()),
            pins: PinCache::default(),
            log: Log::new(project.audit_dir()),
            root,
        })
    }

    /// Absolute, with no link in it.
    pub(crate) fn root(&self) -> &Path {
        &self.root
    }

    /// Each tool by name, with its manifest if the agent may be shown it.
    pub(crate) fn offers(&self, agent: &str) -> Result<Vec<(String, Offer)>> {
        let (mut documents, time) = (lock(&self.documents), clock::now()?);
        let (gate, names) = documents.all()?;
        Ok(names.into_iter().map(|name| (name.clone(), gate.offer(&name, agent, time))).collect())
    }

    /// Leave to start a tool's server, if the agent could be allowed to call the tool.
    pub(crate) fn clear(&self, tool: &str, agent: &str) -> Option<Clearance> {
        let host = self.host(Served::NotAsked, None);
        lock(&self.documents).with(tool).clear(tool, agent, clock::now().ok()?, &host).ok()
    }

    /// The decision alone. Nothing is written and no approval is spent.
    pub(crate) fn check(&self, request: Request<'_>) -> Result<Decision> {
        let (call, host) =
            (request.at(clock::now()?), self.host(Served::NotAsked, request.approval));
        Ok(lock(&self.documents).with(call.tool).check(&call, &host))
    }

    /// Decides a call and waits until the decision is on disk.
    pub(crate) async fn authorize(
        &self,
        request: Request<'_>,
        served: Served,
    ) -> Result<Result<Ticket, Refusal>> {
        let (judgement, claimed) = self.decide(request, served)?;
        let recorded = match claimed.and_then(|()| self.log.append(&judgement)) {
            Ok(place) => place.synced().await,
            Err(error) => Err(error),
        };
        let place = match recorded {
            Ok(place) => place,
            Err(error) => {
                let decision = judgement.unrecorded(&format!("{error:#}"));
                return Ok(Err(Refusal { decision, approval_request: None }));
            }
        };
        let mut decision = judgement.decision().clone();
        let approval_request =
            (judgement.approval_request()).and_then(|ask| self.approvals.file(ask, &mut decision));
        Ok(match judgement.into_permit() {
            Some(permit) => Ok(Ticket { decision, permit, place, issued: Instant::now() }),
            None => Err(Refusal { decision, approval_request }),
        })
    }

    /// Also claims the approval that the decision rests on. Whoever loses the race for one decides
    /// again, and finds it spent.
    fn decide(&self, request: Request<'_>, served: Served) -> Result<(Judgement, Result<()>)> {
        let (call, host) = (request.at(clock::now()?), self.host(served, request.approval));
        loop {
            let judgement = lock(&self.documents).with(call.tool).decide(&call, &host);
            match judgement.approval_nonce().map_or(Ok(true), |nonce| self.approvals.claim(nonce)) {
                Ok(false) => {}
                claimed => return Ok((judgement, claimed.map(drop))),
            }
        }
    }

    fn host<'a>(&'a self, served: Served, approval: Option<&'a [u8]>) -> Machine<'a> {
        Machine { approvals: &self.approvals, pins: &self.pins, served, approval }
    }
}

/// A manifest that an agent may be shown, or why not.
pub(crate) type Offer = Result<Arc<Manifest>, Decision>;

impl<'a> Request<'a> {
    fn at(self, time: Time) -> Call<'a> {
        Call { tool: self.tool, agent: self.agent, arguments: self.arguments, time }
    }
}

impl Ticket {
    pub(crate) fn permit(&self) -> &Permit {
        &self.permit
    }

    /// Records how the call ended, with its duration. By now the tool has run, so a failure is
    /// only reported.
    pub(crate) fn finish(self, outcome: Outcome) -> Outcome {
        let duration_ms = self.issued.elapsed().as_millis().try_into().unwrap_or(u64::MAX);
        let outcome = Outcome { duration_ms, ..outcome };
        let record = |time| Record::outcome(self.place.seq(), time, outcome.clone());
        if let Err(error) = clock::now().and_then(|time| self.place.follow(record(time))) {
            terminal::warning(error.context("the call's outcome was not recorded"));
        }
        outcome
    }
}
