//! Finds out the facts of a call that is being made, and keeps them for its record.

use serde_json::Value;

use super::{
    Clearance, Host, Judgement, Permit, Reach, Stored,
    checks::{self, Admitted, Case, Facts, Stop},
    tool::ValidTool,
};
use crate::{
    base::{
        Digest,
        json::{self, ReadError},
        text::shortened,
    },
    documents::{
        Decision, Reason,
        approval::{Approval, ApprovalRequest, Binding},
        policy::{Confinement, Rule},
        record::{ApprovalUsed, Checks, DecisionRecord, Places},
        scope::{self, Extracted, Resolver, Scope},
    },
};

pub(super) struct Live<'a> {
    case: Case<'a>,
    host: &'a dyn Host,
    text: &'a [u8],
    arguments: Result<Value, ReadError>,
    checks: Checks,
    found: Extracted,
    places: Option<Places>,
    approval: Option<(ApprovalUsed, [Stored; 2])>,
}

impl<'a> Live<'a> {
    pub(super) fn new(case: Case<'a>, text: &'a [u8], host: &'a dyn Host) -> Self {
        let (arguments, checks, found) =
            (json::read(text), Checks::default(), Extracted::default());
        Self { case, host, text, arguments, checks, found, places: None, approval: None }
    }

    pub(super) fn clearance(mut self) -> Result<Clearance, Stop> {
        let admitted = checks::admit(&self.case)?;
        self.pins(admitted.tool)?;
        checks::offer(&self.case)?;
        checks::confinement::check(&admitted, || self.can_confine())?;
        self.clearance_of(&admitted)
    }

    pub(super) fn into_judgement(mut self, decision: Decision) -> Judgement {
        let (decision, permit) = match (decision.reason == Reason::Allowed).then(|| self.permit()) {
            Some(Err(stop)) => (self.case.denial(stop), None),
            permit => (decision, permit.and_then(Result::ok)),
        };
        if decision.reason == Reason::ArgumentsInvalid {
            self.checks.arguments = Some(false);
        }
        let request =
            (decision.reason == Reason::ApprovalRequired).then(|| self.request(&decision));
        let arguments = self.arguments_digest();
        let Case { settings, tool, name, agent, time } = self.case;
        let stored = [
            tool.and_then(|tool| tool.stored.as_ref()),
            settings.scope.stored.as_ref(),
            settings.policy.stored.as_ref(),
            settings.stored_trust.as_ref(),
        ];
        let [manifest, scope, policy, trust] = stored.map(|stored| Some(stored?.digest));
        let (approval, approval_documents) = self.approval.unzip();
        let documents = stored.into_iter().flatten().cloned();
        let documents = documents.chain(approval_documents.into_iter().flatten()).collect();
        let record = DecisionRecord {
            seq: 0,
            prev: None,
            time,
            agent: shortened(agent, 128),
            tool: shortened(name, 128),
            decision: decision.decision,
            reason: decision.reason,
            provenance: decision.provenance,
            rules: decision.rules.clone(),
            signer: tool.and_then(|tool| tool.signer),
            manifest,
            scope,
            policy,
            trust,
            arguments,
            targets: self.found.targets,
            checks: self.checks,
            places: self.places,
            approval,
            require_signed_policy: settings.require_signed_policy,
        };
        Judgement { decision, record, documents, request: request.flatten(), permit }
    }

    fn permit(&self) -> Result<Permit, Stop> {
        let admitted = checks::admit(&self.case)?;
        let (manifest, arguments) = (&admitted.tool.manifest, self.readable()?.clone());
        let resolved = self.found.resolved_arguments(&manifest.targets, &arguments);
        let command = admitted.tool.command.as_ref().map(|command| {
            let mut complete = resolved.clone();
            for target in &manifest.targets {
                let default = |value: &Value| {
                    target.default.as_deref().filter(|_| value.is_null()).map(Into::into)
                };
                target.argument.iter().for_each(|pointer| pointer.replace(&mut complete, &default));
            }
            command.fill(&complete)
        });
        let command =
            command.transpose().map_err(|detail| Stop::Denied(Reason::ArgumentsInvalid, detail))?;
        Ok(Permit { clearance: self.clearance_of(&admitted)?, arguments, resolved, command })
    }

    fn clearance_of(&self, admitted: &Admitted<'_>) -> Result<Clearance, Stop> {
        let manifest = admitted.tool.manifest.clone();
        let required = admitted.policy.confinement == Confinement::Required;
        let reach = match manifest.run {
            None => Reach::default(),
            Some(_) => self
                .with_resolver(|resolver| {
                    Reach::of(
                        &manifest,
                        admitted.scope,
                        &scope::code_at_risk([].iter(), resolver),
                        resolver,
                    )
                    .map(|reach| Reach { required, ..reach })
                })
                .0
                .map_err(|detail| Stop::Denied(Reason::ConfigInvalid, detail))?,
        };
        Ok(Clearance { manifest, reach })
    }

    fn request(&self, decision: &Decision) -> Option<ApprovalRequest> {
        let manifest = json::read(&self.case.tool?.stored.as_ref()?.bytes).ok()?;
        let arguments = self.arguments.clone().ok()?;
        let Case { agent, time, .. } = self.case;
        Some(ApprovalRequest::new(agent, manifest, arguments, decision.rules.clone(), time))
    }

    fn with_resolver<T>(&self, work: impl FnOnce(&mut Resolver<'_>) -> T) -> (T, Places) {
        let (root, protected) = (&self.case.settings.root, &self.case.settings.protected);
        let read_link = |path: &str| self.host.read_link(path);
        let mut resolver = Resolver::new(root, protected, &read_link);
        let result = work(&mut resolver);
        let links = resolver.into_links();
        (result, Places { root: root.clone(), protected: protected.clone(), links })
    }

    fn readable(&self) -> Result<&Value, Stop> {
        self.arguments.as_ref().map_err(|error| {
            Stop::Denied(Reason::ArgumentsInvalid, format!("the arguments are unreadable: {error}"))
        })
    }

    fn arguments_digest(&self) -> Digest {
        self.arguments.as_ref().map_or_else(|_| Digest::of_bytes(self.text), Digest::of_value)
    }
}

impl Facts for Live<'_> {
    fn pins(&mut self, tool: &ValidTool) -> Result<(), Stop> {
        let Some(run) = &tool.manifest.run else { return Ok(()) };
        let checked = checks::pins::check(run, &self.case.settings.root, self.host);
        self.checks.pins = Some(checked.is_ok());
        checked.map_err(|detail| Stop::Denied(Reason::ToolChanged, detail))
    }

    fn arguments(&mut self, tool: &ValidTool) -> Result<(), Stop> {
        let checked = self.readable().and_then(|arguments| {
            checks::arguments::check(tool, arguments)
                .map_err(|detail| Stop::Denied(Reason::ArgumentsInvalid, detail))
        });
        self.checks.arguments = Some(checked.is_ok());
        checked
    }

    fn scope(&mut self, tool: &ValidTool, scope: Option<&Scope>) -> Result<(), Stop> {
        if tool.manifest.targets.is_empty() {
            return Ok(());
        }
        let arguments = self.readable()?;
        self.found =
            self.with_resolver(|links| scope::extract(&tool.manifest.targets, arguments, links)).0;
        if let Some(problem) = self.found.problem.take() {
            return Err(Stop::Denied(Reason::OutOfScope, problem));
        }
        let targets = &self.found.targets;
        let (checked, places) =
            self.with_resolver(|links| checks::scope::check(scope, targets, links));
        self.places = targets.iter().any(|target| target.access.is_some()).then_some(places);
        checked
    }

    fn can_confine(&mut self) -> Result<bool, Stop> {
        Ok(*self.checks.confinement.insert(self.host.can_confine()))
    }

    fn conditions_hold(&mut self, rule: &Rule) -> Result<bool, Stop> {
        let holds = rule.conditions_hold(self.readable()?);
        self.checks.conditions.insert(rule.id.clone(), holds);
        Ok(holds)
    }

    fn approver(&mut self, tool: &ValidTool) -> Result<Digest, Option<String>> {
        let binding = Binding {
            agent: self.case.agent.into(),
            tool: self.case.name.into(),
            manifest: tool.digest,
            arguments: self.arguments_digest(),
        };
        let bytes = self.host.approval(&binding.id()).ok_or(None)?;
        let approvers =
            self.case.settings.approvers.as_ref().map_err(|cause| Some(cause.clone()))?;
        let consent = Approval::check(&bytes, approvers, &binding, self.case.time).map_err(Some)?;
        if self.host.approval_used(&consent.nonce) {
            return Err(Some("it has been used, and each works once".into()));
        }
        let (document, keys) = (Stored::read(&bytes).0, Stored::of(&approvers.to_document()));
        let used = ApprovalUsed {
            document: document.digest,
            approvers: keys.digest,
            approver: consent.approver,
            nonce: consent.nonce,
        };
        self.approval = Some((used, [document, keys]));
        Ok(consent.approver)
    }
}
