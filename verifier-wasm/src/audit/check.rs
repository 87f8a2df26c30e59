//! One pass over a log. Memory grows with its documents and approvals, and by a byte a record.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    Agreement, AuditVerdict, KeyReport, KeyRole, Line, Part, ProblemCode, Report, chain::Chain,
    documents::StoredDocuments, replay::Replay, report::Problems, seal::Seal,
};
use crate::{
    base::{Digest, text::quoted},
    documents::{
        Verdict,
        record::{DecisionRecord, Record},
    },
    signed::{Provenance, PublicKey, TrustStore},
};

/// An audit in progress.
#[derive(Default)]
pub struct Audit {
    pub(super) documents: StoredDocuments,
    replay: Option<Replay>,
    offered_keys: Vec<PublicKey>,
    seals: Vec<Seal>,
    chains: BTreeMap<String, Chain>,
    current: String,
    calls: u64,
    starts: u64,
    /// Where each approval's nonce was first used.
    nonces: BTreeMap<String, (String, u64)>,
    problems: Problems,
}

/// A record, and where it stands.
#[derive(Debug)]
#[non_exhaustive]
pub struct Entry {
    /// Its chain's file name.
    pub chain: String,
    /// Its line there, counted from 1.
    pub line: u64,
    /// What it says.
    pub record: Record,
    /// For a decision in an audit that replays, how that went.
    pub replay: Option<Agreement>,
}

impl Audit {
    /// Checks chains, stored documents and seals.
    pub fn new() -> Self {
        Self::default()
    }

    /// Also recomputes each decision.
    pub fn replaying() -> Self {
        Self { replay: Some(Replay::default()), ..Self::default() }
    }

    /// Takes the next part of the log, and gives the record if the part is one.
    pub fn add(&mut self, part: Part<'_>) -> Option<Entry> {
        match part {
            Part::Line(line) => return self.read(line),
            Part::Key(file) => self.offered_keys.extend(PublicKey::parse(file)),
            Part::Seal(bytes) => self.seals.push(Seal::read(bytes)),
            Part::Document(name, content) => self.documents.add(name, content),
            Part::Chain(name) => {
                let marks = self.seals.iter().filter_map(|seal| seal.last_line(name));
                self.chains.entry(name.into()).or_insert_with(|| Chain::new(name, marks));
                self.current = name.into();
            }
            Part::Damage(cause) => {
                self.problems.add(ProblemCode::EvidenceDamaged, None, None, cause.into());
            }
        }
        None
    }

    /// The result so far, for an auditor who trusts these keys. A key in `approvers` confirms
    /// approvals and nothing else.
    pub fn report(&self, trusted: &[PublicKey], approvers: &[PublicKey]) -> Report {
        let stored = self.documents.key_sets().flat_map(TrustStore::keys);
        let at_hand = trusted.iter().chain(&self.offered_keys).chain(stored).cloned();
        let at_hand = TrustStore::new(at_hand).unwrap_or_else(|_| TrustStore::nobody());
        let holds = |keys: &[PublicKey], id| keys.iter().any(|key| key.id() == id);

        let mut relied_on = self.replay.as_ref().map(|r| r.signers.clone()).unwrap_or_default();
        let (mut problems, mut sealed) = (Problems::default(), BTreeMap::new());
        let mut seals = Vec::new();
        for seal in &self.seals {
            let mut seal = seal.check(&at_hand, &self.chains, &mut sealed, &mut problems);
            if let (Provenance::ProvenanceValid, Some(signer)) = (seal.code, seal.signer) {
                seal.confirmed = holds(trusted, signer);
                relied_on.entry(signer).or_default().insert(KeyRole::Seal);
            }
            seals.push(seal);
        }
        let mut all_problems = self.problems.clone();
        all_problems.append(&problems);
        let intact = all_problems.count == 0;
        self.replay.iter().for_each(|replay| all_problems.append(&replay.problems));

        let describe = |(id, roles): (Digest, BTreeSet<KeyRole>)| {
            let only_approves = roles.iter().all(|role| *role == KeyRole::Approver);
            let confirmed = holds(trusted, id) || (only_approves && holds(approvers, id));
            Some(KeyReport { id, pem: at_hand.get(&id)?.to_pem(), confirmed, roles })
        };
        let keys: Vec<_> = relied_on.into_iter().filter_map(describe).collect();
        let verdict = if all_problems.count > 0 {
            AuditVerdict::Failed
        } else if seals.iter().all(|seal| seal.confirmed) && keys.iter().all(|key| key.confirmed) {
            AuditVerdict::Passed
        } else {
            AuditVerdict::Unconfirmed
        };
        let sealed_in = |name: &str| sealed.get(name).copied().unwrap_or_default();
        let chains: Vec<_> =
            self.chains.iter().map(|(name, chain)| chain.report(sealed_in(name))).collect();
        Report {
            verdict,
            intact,
            records: chains.iter().map(|chain| chain.records).sum(),
            calls: self.calls,
            starts: self.starts,
            sealed: chains.iter().map(|chain| chain.sealed).sum(),
            chains,
            seals,
            replay: self.replay.as_ref().map(|replay| replay.counts),
            keys,
            problems: all_problems.listed,
            problem_count: all_problems.count,
        }
    }

    fn read(&mut self, line: Line<'_>) -> Option<Entry> {
        let chain = self.chains.get_mut(&self.current)?;
        let record = chain.read(line, &mut self.problems)?;
        let line = chain.lines();
        let mut replay = None;
        if let Record::Start(start) = &record {
            self.starts += 1;
            self.require([("manifest", Some(start.manifest)), ("scope", start.scope)], line);
        }
        if let Record::Decision(call) = &record {
            self.calls += 1;
            self.check_documents(call, line);
            self.check_nonce(call, line);
            let replayer = self.replay.as_mut();
            replay =
                replayer.map(|replay| replay.check(call, &self.documents, &self.current, line));
        }
        Some(Entry { chain: self.current.clone(), line, record, replay })
    }

    fn check_documents(&mut self, call: &DecisionRecord, line: u64) {
        let approval = call.approval.as_ref();
        let named = [
            ("manifest", call.manifest),
            ("scope", call.scope),
            ("policy", call.policy),
            ("trust store", call.trust),
            ("approval", approval.map(|approval| approval.document)),
            ("list of approvers", approval.map(|approval| approval.approvers)),
        ];
        self.require(named, line);
    }

    fn require<const N: usize>(&mut self, named: [(&str, Option<Digest>); N], line: u64) {
        for (what, name) in named {
            if let Some((code, detail)) =
                name.and_then(|name| self.documents.new_problem(what, name))
            {
                self.problems.add(code, Some(&self.current), Some(line), detail);
            }
        }
    }

    fn check_nonce(&mut self, call: &DecisionRecord, line: u64) {
        let Some(approval) = call.approval.as_ref().filter(|_| call.decision == Verdict::Allow)
        else {
            return;
        };
        let here = (self.current.clone(), line);
        let (chain, first) = &*self.nonces.entry(approval.nonce.to_string()).or_insert(here);
        if (chain, *first) != (&self.current, line) {
            let detail = format!(
                "an approval works once, but this one also allowed the call on line {first} of {}",
                quoted(chain)
            );
            self.problems.add(ProblemCode::ApprovalReused, Some(&self.current), Some(line), detail);
        }
    }
}
