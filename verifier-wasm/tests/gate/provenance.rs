//! The four codes, and what a gate does with them.

use serde_json::json;
use toolstamp_verifier::{
    Provenance, Reason, TrustError, TrustStore, documents::record::Record, gate::Source,
    json::canonicalize,
};

use crate::support::{STRANGER, TRUSTED, World, manifest, merged, source};

#[test]
fn no_altered_byte_verifies_unless_the_canonical_bytes_are_unchanged() {
    let signed = format!("{:#}", TRUSTED.sign(manifest(&json!({"limit": 10})))).into_bytes();
    let (trust, original) = (TRUSTED.store(), canonicalize(&signed).unwrap());
    let mut harmless = 0;
    for at in 0..signed.len() {
        for byte in [signed[at] ^ 1, signed[at] ^ 0x20, b'\t', b'0']
            .into_iter()
            .filter(|b| *b != signed[at])
        {
            let mut altered = signed.clone();
            altered[at] = byte;
            let same = canonicalize(&altered).is_ok_and(|text| text == original);
            assert_eq!(
                trust.verify(&altered).code == Provenance::ProvenanceValid,
                same,
                "byte {at}"
            );
            harmless += usize::from(same);
        }
    }
    assert!(harmless > 0);
}

#[test]
fn each_document_gets_the_first_code_that_applies() {
    let plain = manifest(&json!({}));
    let with = |members| merged(TRUSTED.sign(plain.clone()), &members);
    for (document, code) in [
        (with(json!({})), Provenance::ProvenanceValid),
        (with(json!({"risk_tier": "loW"})), Provenance::SignatureInvalid),
        (with(json!({"unread": 1})), Provenance::SignatureInvalid),
        (STRANGER.sign(plain.clone()), Provenance::UnknownSigner),
        (
            merged(STRANGER.sign(plain.clone()), &json!({"signed_at": "today"})),
            Provenance::SignatureInvalid,
        ),
        (with(json!({"signature": "AAAA"})), Provenance::SignatureInvalid),
        (with(json!({"signer": null})), Provenance::SignatureInvalid),
        (plain.clone(), Provenance::Unsigned),
        (with(json!({"signature": null})), Provenance::Unsigned),
        (with(json!({"signature": ""})), Provenance::Unsigned),
        (json!([]), Provenance::Unsigned),
    ] {
        assert_eq!(
            TRUSTED.store().verify(document.to_string().as_bytes()).code,
            code,
            "{document}"
        );
    }
}

#[test]
fn an_empty_trust_store_is_an_error_and_denies_every_call() {
    assert_eq!(TrustStore::new([]), Err(TrustError::Empty));
    assert_eq!(TrustStore::from_files(&[("README".into(), b"hi".into())]), Err(TrustError::Empty));
    let mut world = World::new(json!({}));
    world.reconfigure(|config| config.trust = Ok(Vec::new()));
    assert!(world.gate.problem().unwrap().contains("no public key"));
    assert_eq!(world.check(json!({})).reason, Reason::ConfigInvalid);
}

#[test]
fn one_bad_key_file_spoils_the_store() {
    for (name, content) in [("b.PEM", "junk"), ("notes.txt", "-----BEGIN PRIVATE KEY-----")] {
        let files = [TRUSTED.files(), vec![(name.into(), content.into())]].concat();
        assert!(TrustStore::from_files(&files).unwrap_err().to_string().contains(name));
    }
}

#[test]
fn nothing_after_provenance_is_evaluated() {
    let group = |signing| {
        json!({
            "signing": {"tool": signing}, "files": {"a": ""}, "scope": {"allow": [{"path": ".", "access": "read"}]},
            "tool": {"targets": [{"argument": "/path", "type": "path", "access": "read"}], "run": {"command": ["true"]}},
            "policy": {"rules": [{"id": "a", "effect": "allow", "when": [{"argument": "/path", "op": "exists", "value": true}]}]},
        })
    };
    for signing in ["signed", "unsigned", "edited", "stranger"] {
        let world = World::new(group(signing));
        let Record::Decision(record) = world.decide(json!({"path": "a"})).record() else {
            panic!()
        };
        let untouched = [
            world.questions.get() == 0,
            record.checks == Default::default(),
            record.targets.is_empty(),
        ];
        assert_eq!(untouched, [signing != "signed"; 3]);
        assert_eq!(record.reason == Reason::ProvenanceDenied, signing != "signed");
    }
}

#[test]
fn a_changed_configuration_counts_from_the_next_call() {
    let mut world = World::new(json!({}));
    let reason = |world: &World| world.check(json!({})).reason;
    assert_eq!(reason(&world), Reason::Allowed);
    world.reconfigure(|config| config.trust = Ok(STRANGER.files()));
    assert_eq!(world.check(json!({})).provenance, Provenance::UnknownSigner);
    world.reconfigure(|config| config.trust = Ok(TRUSTED.files()));
    assert_eq!(reason(&world), Reason::Allowed);

    let rules = json!([{"id": "a", "effect": "allow"}, {"id": "d", "effect": "deny"}]);
    world.reconfigure(|config| {
        config.policy = source(&crate::support::policy(&json!({"rules": rules})))
    });
    assert_eq!(reason(&world), Reason::RuleDenied);
    world.reconfigure(|config| config.require_signed_policy = true);
    assert_eq!(reason(&world), Reason::ProvenanceDenied);
    world.gate.load("tool", Source::Unreadable("no access".into()));
    assert_eq!(reason(&world), Reason::ConfigInvalid);
    world.gate.load("tool", Source::Absent);
    assert_eq!(reason(&world), Reason::UnknownTool);
}

#[test]
fn a_configuration_that_does_not_load_denies() {
    let unknown_member = source(&TRUSTED.sign(crate::support::scope(&json!({"denny": []}))));
    for broken in [Source::Unreadable("no access".into()), unknown_member] {
        let mut world = World::new(json!({}));
        world.reconfigure(|config| config.scope = broken);
        assert_eq!(world.check(json!({})).reason, Reason::ConfigInvalid);
    }
    for broken in
        [Source::Absent, Source::Unreadable("no access".into()), Source::Bytes(b"{".into())]
    {
        let mut world = World::new(json!({}));
        world.reconfigure(|config| config.policy = broken);
        assert_eq!(world.check(json!({})).reason, Reason::ConfigInvalid);
    }
}
