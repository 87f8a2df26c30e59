//! What an approval is bound to.

use serde_json::{Value, json};
use toolstamp_verifier::{
    Digest, Reason, Time,
    audit::{AuditVerdict, ProblemCode},
    documents::approval::ApprovalRequest,
};

use crate::support::{APPROVER, Log, TRUSTED, World, merged, now};

fn asking() -> (World, Value) {
    let deny = json!({"id": "d", "effect": "deny", "when": [{"argument": "/no", "op": "exists", "value": true}]});
    let world =
        World::new(json!({"policy": {"rules": [{"id": "ask", "effect": "approve"}, deny]}}));
    let carried =
        serde_json::to_vec(world.decide(json!({"n": 1})).approval_request().unwrap()).unwrap();
    let end = Time::from_unix_ms(now().unix_ms() + 1).unwrap();
    (world, ApprovalRequest::parse(&carried).unwrap().approval([7; 16], end))
}

#[test]
fn an_approval_allows_its_own_call_once() {
    let (mut world, approval) = asking();
    world.approval = Some(APPROVER.sign(approval));
    let judgement = world.decide(json!({"n": 1.0}));
    assert_eq!(judgement.decision().reason, Reason::Allowed);
    assert_eq!(judgement.approval_nonce(), Some(&*"07".repeat(16)));
    assert_eq!(world.check(json!({"n": 2})).reason, Reason::ApprovalRequired);
    world.spent = true;
    assert!(world.check(json!({"n": 1})).detail.contains("has been used"));
}

#[test]
fn any_other_approval_is_refused_with_its_cause() {
    let (mut world, approval) = asking();
    let signed = |members: Value| APPROVER.sign(merged(approval.clone(), &members));
    for (approval, cause) in [
        (signed(json!({"agent": "other"})), "another agent"),
        (signed(json!({"tool": "other"})), "another tool"),
        (signed(json!({"manifest": Digest::of_bytes(b"")})), "another version"),
        (signed(json!({"expires_at": now()})), "expired"),
        (signed(json!({"nonce": "../".repeat(10) + "aa"})), "/nonce"),
        (signed(json!({"nonce": "ab"})), "/nonce"),
        (signed(json!({"kind": "toolstamp/seal/v1"})), "/kind"),
        (merged(signed(json!({})), &json!({"note": ""})), "SIGNATURE_INVALID"),
        (TRUSTED.sign(approval.clone()), "not in .toolstamp/approvers"),
        (approval.clone(), "UNSIGNED"),
    ] {
        world.approval = Some(approval);
        let decision = world.check(json!({"n": 1}));
        assert_eq!(decision.reason, Reason::ApprovalRequired);
        assert!(decision.detail.contains(cause), "{}", decision.detail);
    }
}

#[test]
fn each_call_has_a_request_of_its_own() {
    let id = |n| asking().0.decide(json!({"n": n})).approval_request().unwrap().id();
    assert_eq!((id(1), id(1).len()), (id(1), 20));
    assert_ne!(id(1), id(2));
}

#[test]
fn an_approval_never_overrides_a_deny() {
    let (mut world, approval) = asking();
    let arguments = Digest::of_value(&json!({"no": 1}));
    world.approval = Some(APPROVER.sign(merged(approval, &json!({"arguments": arguments}))));
    let judgement = world.decide(json!({"no": 1}));
    assert_eq!(
        (judgement.decision().reason, judgement.approval_nonce()),
        (Reason::RuleDenied, None)
    );
}

#[test]
fn a_replay_checks_the_approver_and_notices_a_second_use() {
    let ((mut world, approval), mut log) = (asking(), Log::default());
    world.approval = Some(APPROVER.sign(approval));
    log.record(&world.decide(json!({"n": 1})));
    let verdict =
        |log: &Log, approvers: &[_]| log.replayed().report(&[TRUSTED.public()], approvers).verdict;
    assert_eq!(verdict(&log, &[APPROVER.public()]), AuditVerdict::Passed);
    assert_eq!(verdict(&log, &[]), AuditVerdict::Unconfirmed);

    let mut forged = log.clone();
    forged.lines[0] = log.lines[0].replace(&"07".repeat(16), &"08".repeat(16));
    assert_eq!(verdict(&forged, &[APPROVER.public()]), AuditVerdict::Failed);
    log.record(&world.decide(json!({"n": 1})));
    assert_eq!(log.replayed().report(&[], &[]).problems[0].code, ProblemCode::ApprovalReused);
}
