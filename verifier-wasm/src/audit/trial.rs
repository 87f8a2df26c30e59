//! Tries another policy on past calls.

use serde::Serialize;

use super::{Audit, past::PastGates};
use crate::{
    base::{Invalid, json},
    documents::{Decision, policy::Policy, record::DecisionRecord},
};

/// A policy to try.
pub struct Trial {
    original: PastGates,
    tried: PastGates,
}

/// What another policy would have made of a call.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(tag = "result", rename_all = "snake_case")]
#[cfg_attr(feature = "codegen", derive(ts_rs::TS))]
pub enum Prediction {
    /// The same verdict.
    Same,
    /// Another verdict.
    Changes {
        /// The decision under the tried policy.
        to: Decision,
    },
    /// It would take the arguments, or a document that is missing, to tell.
    Unknown,
}

impl Trial {
    /// A signature on the policy is passed over: a draft needs none, and past gates may not have
    /// known its key.
    pub fn new(policy: &[u8]) -> Result<Self, Invalid> {
        let mut document =
            json::read(policy).map_err(|error| Invalid::at("", error.to_string()))?;
        Policy::parse(&document)?;
        document.as_object_mut().map(|members| members.remove("signature"));
        let tried = PastGates::under(document.to_string().into());
        Ok(Self { original: PastGates::default(), tried })
    }

    /// Decides a call of this audit's log under the tried policy.
    pub fn predict(&mut self, audit: &Audit, call: &DecisionRecord) -> Prediction {
        let stored = &audit.documents;
        let gates = self.original.of(call, stored).zip(self.tried.of(call, stored));
        match gates.and_then(|(old, new)| new.decide(call, stored, Some(old.policy()?))) {
            None => Prediction::Unknown,
            Some(decision) if decision.decision == call.decision => Prediction::Same,
            Some(to) => Prediction::Changes { to },
        }
    }
}
