//! Takes a decision to the disk: its documents, its approval's claim, its record, the sync.
//!
//! An approval is claimed once the log is known to open, and given back if the record does not
//! stay in it. A crash in between spends the approval on no call, and never on two.

use super::{
    Chore, Fault, Gatekeeper, Pending, Progress, Refusal, Store, Ticket, approvals, chain::Written,
    log::Hold, progress::Stage,
};
use crate::{
    base::text::visible,
    documents::{
        Decision, Reason,
        record::{Outcome, Record},
    },
};

impl<S: Store> Gatekeeper<S> {
    /// What a pending call needs of the disk now, if another call has not done that for it. A host
    /// lets pending calls take turns, each from here to [`resume`](Self::resume).
    pub fn chore(&mut self, pending: &mut Pending) -> Option<Chore> {
        match &mut pending.stage {
            Stage::Unwritten { documents, doing, .. } => {
                *doing = self.first_needed(documents, pending.marker.as_ref()).ok()?.1;
                doing.clone()
            }
            Stage::Unsynced { hold, written, covers } => {
                let (chore, length) = self.log.chain(hold).ok()?.sync_for(*written)?;
                *covers = Some(length);
                Some(chore)
            }
            Stage::Filing(path) => {
                let bytes = serde_json::to_vec(&pending.request).ok()?.into();
                Some(Chore::Put { path: path.clone(), bytes, private: true })
            }
        }
    }

    /// Goes on with the result of the chore, which is `Ok` if there was none.
    pub fn resume(&mut self, mut pending: Box<Pending>, result: Result<(), Fault>) -> Progress {
        match &mut pending.stage {
            Stage::Unwritten { doing, .. } => match (doing.take(), result) {
                (Some(Chore::Claim(_)), Err(Fault::Exists)) => match pending.attempt.take() {
                    // Another call won the approval. Deciding again finds it spent.
                    Some(attempt) => self.decide(attempt),
                    None => self.unrecorded(*pending, "the approval has been used", false),
                },
                (Some(chore), Err(fault)) => {
                    self.unrecorded(*pending, &fault.at("write", chore.place()), true)
                }
                (Some(Chore::Claim(marker)), Ok(())) => {
                    pending.marker = Some((marker, true));
                    self.write(pending)
                }
                _ => self.write(pending),
            },
            Stage::Unsynced { hold, written, covers } => {
                let (hold, written) = (hold.clone(), *written);
                let chain = self.log.chain(&hold).map_err(|cause| (cause, false));
                let fate = chain.and_then(|chain| {
                    covers
                        .iter()
                        .for_each(|&length| chain.synced(&self.store, length, result.clone()));
                    chain.fate(written)
                });
                match fate {
                    Ok(()) => self.recorded(pending, hold, written),
                    Err((cause, is_gone)) => self.unrecorded(*pending, &cause, is_gone),
                }
            }
            Stage::Filing(path) => {
                let (path, mut decision) = (std::mem::take(path), pending.decision);
                decision.detail += &match &result {
                    Ok(()) => approvals::advice(&path),
                    Err(fault) => {
                        format!(
                            "; the request could not be saved: {}",
                            visible(&fault.at("write", &path))
                        )
                    }
                };
                Progress::Refused(Refusal {
                    decision,
                    approval_request: result.ok().map(|()| path),
                })
            }
        }
    }

    /// Records how a call ended, and fills in its duration. By now the tool has run, so a host can
    /// only report a failure.
    pub fn finish(&mut self, ticket: Ticket, outcome: &mut Outcome) -> Result<(), String> {
        let now = self.store.now();
        outcome.duration_ms = (now.unix_ms() - ticket.issued.unix_ms()).try_into().unwrap_or(0);
        let record = Record::outcome(ticket.seq, now, outcome.clone());
        let written = self.log.chain(&ticket.hold).and_then(|c| c.append(&self.store, record));
        written.map(drop).map_err(|cause| format!("the call's outcome was not recorded: {cause}"))
    }

    /// Appends the record, unless something must be on disk first.
    pub(super) fn write(&mut self, mut pending: Box<Pending>) -> Progress {
        let Stage::Unwritten { record, documents, .. } = &pending.stage else {
            return Progress::Disk(pending);
        };
        let appended = match self.first_needed(documents, pending.marker.as_ref()) {
            Ok((_, Some(_))) => return Progress::Disk(pending),
            Ok((hold, None)) => (self.log.chain(&hold))
                .and_then(|chain| chain.append_awaited(&self.store, record.clone()))
                .map(|written| Stage::Unsynced { hold, written, covers: None }),
            Err(cause) => Err(cause),
        };
        match appended {
            Ok(stage) => {
                (pending.stage, pending.attempt) = (stage, None);
                Progress::Disk(pending)
            }
            Err(cause) => self.unrecorded(*pending, &cause, true),
        }
    }

    /// The chain to write to, and what has to be done before that.
    fn first_needed(
        &mut self,
        documents: &[crate::gate::Stored],
        marker: Option<&(String, bool)>,
    ) -> Result<(Hold, Option<Chore>), String> {
        let hold = self.log.current(&self.store)?;
        let unclaimed = marker.filter(|(_, is_claimed)| !is_claimed);
        let claim = unclaimed.map(|(path, _)| Chore::Claim(path.clone()));
        let chore = self.log.missing(&self.store, &hold, documents)?.or(claim);
        Ok((hold, chore))
    }

    fn recorded(&mut self, mut pending: Box<Pending>, hold: Hold, written: Written) -> Progress {
        if let Some(request) = &pending.request {
            pending.stage = Stage::Filing(approvals::request(&self.layout, &request.id()));
            return Progress::Disk(pending);
        }
        let (decision, seq, issued) = (pending.decision, written.seq, self.store.now());
        match pending.permit {
            Some(permit) => {
                Progress::Allowed(Ticket { decision, permit, hold, seq, issued }.into())
            }
            None => Progress::Refused(Refusal { decision, approval_request: None }),
        }
    }

    /// `is_gone` says that the log holds no record of the call, so its approval may be used again.
    fn unrecorded(&mut self, pending: Pending, cause: &str, is_gone: bool) -> Progress {
        if let Some((marker, true)) = pending.marker.filter(|_| is_gone) {
            // If it cannot be removed, the approval stays spent, which grants nothing.
            let _ = self.store.remove(&marker);
        }
        let detail = format!(
            "the call cannot be recorded, so it does not run: {}; make .toolstamp/ writable, or free some space",
            visible(cause)
        );
        let decision = Decision::new(Reason::AuditUnavailable, pending.decision.provenance, detail);
        Progress::Refused(Refusal { decision, approval_request: None })
    }
}
