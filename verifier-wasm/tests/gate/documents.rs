//! What makes a document invalid, and what a valid one lets a process do.

use serde_json::{Value, json};
use toolstamp_verifier::{
    Digest, Reason,
    documents::{manifest::definition_digest, validate},
    gate::Served,
};

use crate::support::{TRUSTED, World, manifest, now, policy, scope};

fn starting(command: &[&str]) -> toolstamp_verifier::gate::Job {
    toolstamp_verifier::gate::Job::Start(command.iter().map(|&word| word.into()).collect())
}

#[test]
fn a_fault_is_named_by_its_pointer() {
    let rule = |members: Value| {
        policy(
            &json!({"rules": [crate::support::merged(json!({"id": "a", "effect": "allow"}), &members)]}),
        )
    };
    let when =
        |op, value: Value| rule(json!({"when": [{"argument": "/a", "op": op, "value": value}]}));
    let deny = |entry: Value| scope(&json!({"deny": [entry]}));
    let run = |run: Value| manifest(&json!({"run": run}));
    let target = |target: Value| manifest(&json!({"targets": [target]}));
    for (document, pointer) in [
        (manifest(&json!({"name": "../a"})), "/name"),
        (manifest(&json!({"name": "-a"})), "/name"),
        (manifest(&json!({"name": "a".repeat(129)})), "/name"),
        (manifest(&json!({"risk_tier": "none"})), "/risk_tier"),
        (manifest(&json!({"input_schema": {"$ref": "other.json"}})), "/input_schema/$ref"),
        (manifest(&json!({"input_schema": {"minimum": 0.5}})), "/input_schema/minimum"),
        (manifest(&json!({"input_schema": {"type": "text"}})), "/input_schema/type"),
        (target(json!({"argument": "path", "type": "url"})), "/targets/0/argument"),
        (target(json!({"type": "url"})), "/targets/0"),
        (target(json!({"template": "{a}", "type": "url"})), "/targets/0"),
        (target(json!({"argument": "/a", "type": "url", "access": "read"})), "/targets/0"),
        (run(json!({})), "/run"),
        (run(json!({"command": []})), "/run/command"),
        (run(json!({"command": ["a\0"]})), "/run/command"),
        (run(json!({"command": ["a"], "timeout_ms": 0})), "/run/timeout_ms"),
        (run(json!({"command": ["a"], "env": ["A=1"]})), "/run/env/0"),
        (run(json!({"command": ["a"], "pin": {}})), "/run/pin"),
        (policy(&json!({"rule": []})), "/rule"),
        (
            policy(
                &json!({"rules": [{"id": "a", "effect": "allow"}, {"id": "a", "effect": "deny"}]}),
            ),
            "/rules/1/id",
        ),
        (policy(&json!({"rules": [["a", "allow"]]})), "/rules/0"),
        (rule(json!({"id": ""})), "/rules/0/id"),
        (rule(json!({"tool": ["a"]})), "/rules/0/tool"),
        (rule(json!({"tools": null})), "/rules/0/tools"),
        (when("like", json!("a")), "/rules/0/when/0/op"),
        (when("in", json!([])), "/rules/0/when/0"),
        (when("lt", json!("5")), "/rules/0/when/0"),
        (when("glob", json!(5)), "/rules/0/when/0"),
        (when("exists", json!("yes")), "/rules/0/when/0"),
        (scope(&json!({"allow": [{"path": "a"}]})), "/allow/0"),
        (deny(json!({"path": "*.env"})), "/deny/0"),
        (deny(json!({"path": "~/.ssh"})), "/deny/0"),
        (deny(json!({"path": "a", "host": "a.test"})), "/deny/0"),
        (deny(json!({"path": "a", "ports": [1]})), "/deny/0"),
        (deny(json!({"name": "a", "schemes": ["ssh"]})), "/deny/0"),
        (deny(json!({"name": "a", "access": "read"})), "/deny/0"),
        (deny(json!({"host": "https://a.test"})), "/deny/0"),
        (deny(json!({"host": "a.test:80"})), "/deny/0"),
        (deny(json!({"host": "192.0.2.*"})), "/deny/0"),
        (deny(json!({"host": "bü*.test"})), "/deny/0"),
        (deny(json!({"host": "*..test"})), "/deny/0"),
        (deny(json!({"host": "a.test", "ports": []})), "/deny/0"),
        (deny(json!({"host": "a.test", "schemes": []})), "/deny/0"),
        (deny(json!({"host": "a.test", "schemes": ["https://"]})), "/deny/0"),
        (deny(json!({"cidr": "192.0.2.0"})), "/deny/0"),
    ] {
        assert_eq!(
            validate(&document).map_err(|fault| fault.pointer),
            Err(pointer.into()),
            "{document}"
        );
    }
    assert_eq!(validate(&json!({"anything": 0.5})), Ok(None));
}

#[test]
fn a_document_expires_at_its_instant() {
    let world = World::new(json!({"tool": {"expires_at": now()}}));
    assert_eq!(world.check(json!({})).reason, Reason::Expired);
}

#[test]
fn a_rule_can_name_one_signed_version_by_its_digest() {
    let digests = [Digest::of_value(&TRUSTED.sign(manifest(&json!({}))))];
    let policy = json!({"rules": [{"id": "a", "effect": "allow", "digests": digests}]});
    assert_eq!(World::new(json!({"policy": policy})).check(json!({})).reason, Reason::Allowed);
    let newer = World::new(json!({"policy": policy, "tool": {"title": "New"}}));
    assert_eq!(newer.check(json!({})).reason, Reason::NoMatchingRule);
}

#[test]
fn a_command_gets_the_paths_that_were_judged() {
    let world = World::new(json!({
        "links": {"link": "real"}, "scope": {"allow": [{"path": ".", "access": "read"}]},
        "tool": {
            "input_schema": {"properties": {"n": {"default": 3}, "flag": {}, "files": {}}},
            "targets": [{"argument": "/files/*", "type": "path", "access": "read"}, {"argument": "/at", "type": "path", "access": "read", "default": "."}],
            "run": {"command": ["tool", "--n={n}", "--flag={flag}", "{ print }", "{at}", "{files}"]},
        },
    }));
    let judgement = world.decide(json!({"files": ["link/a", "-b"]}));
    let permit = judgement.permit().unwrap();
    assert_eq!(
        permit.job(),
        &starting(&["tool", "--n=3", "{ print }", "/project", "/project/real/a", "/project/-b"])
    );
    assert_eq!(permit.arguments(), &json!({"files": ["link/a", "-b"]}));
    assert_eq!(
        permit.resolved(),
        &json!({"files": ["/project/real/a", "/project/-b"], "at": "/project"})
    );
}

#[test]
fn a_process_reaches_the_scope_only_as_far_as_its_capabilities_go() {
    let scope = json!({
        "allow": [{"path": "a", "access": "read"}, {"path": "b", "access": "write"}],
        "deny": [{"path": "b/c"}, {"path": "b/d", "access": "write"}],
    });
    for (capabilities, read, write, network) in [
        (json!([]), &[][..], &[][..], false),
        (json!(["fs.read", "network"]), &["/project/a", "/project/b"], &[], false),
        (json!(["fs.write", "net"]), &["/project/a"], &["/project/b"], true),
        (json!(["net.read"]), &[], &[], true),
    ] {
        let tool = json!({"capabilities": capabilities, "run": {"command": ["true"]}});
        let world = World::new(json!({"scope": scope, "tool": tool}));
        let cleared = world.gate.clear("tool", "dev", now(), &world).unwrap();
        let reach = cleared.reach();
        assert!(
            reach.read == read && reach.write == write && reach.hosts.is_some() == network,
            "{reach:?}"
        );
        assert_eq!(reach.denied, ["/project/b/c"]);
        assert_eq!(reach.protected, ["/project/.toolstamp", "/project/b/d"]);
        assert!(!reach.required);
    }
}

#[test]
fn configuration_is_protected_wherever_it_really_lies() {
    let mut world = World::new(json!({
        "links": {".toolstamp/trust": "../keys", "locked": "unreadable", "me": "/proc/self"},
        "scope": {"allow": [{"path": ".", "access": "write"}]},
        "tool": {"targets": [{"argument": "/path", "type": "path", "access": "write"}]},
    }));
    world.reconfigure(|config| config.protected = vec!["/project/other".into()]);
    for path in ["keys/mine.pub", "other/mine.pub", "locked/a"] {
        assert_eq!(world.check(json!({"path": path})).reason, Reason::OutOfScope, "{path}");
    }
    assert_eq!(world.check(json!({"path": "free"})).reason, Reason::Allowed);
}

#[test]
fn required_confinement_denies_where_there_is_none() {
    let policy = json!({"confinement": "required"});
    let mut world = World::new(json!({"policy": policy, "tool": {"run": {"command": ["true"]}}}));
    assert!(world.decide(json!({})).permit().unwrap().clearance().reach().required);
    world.confines = false;
    assert_eq!(world.check(json!({})).reason, Reason::ConfinementUnavailable);
    assert!(world.gate.clear("tool", "dev", now(), &world).is_err());
}

#[test]
fn an_upstream_definition_must_be_the_pinned_one() {
    let served = json!({"name": "a", "description": "Old.", "_meta": {}});
    let definition = definition_digest(&served);
    let mcp = json!({"command": ["server"], "tool": "a", "definition": definition});
    let mut world = World::new(json!({"tool": {"input_schema": {}, "run": {"mcp": mcp}}}));
    let changed = definition_digest(&json!({"name": "a", "description": "New."}));
    for (served, reason) in [
        (Served::Missing, Reason::ToolChanged),
        (Served::Definition(changed), Reason::ToolChanged),
        (
            Served::Definition(definition_digest(
                &json!({"name": "a", "description": "Old.", "title": null}),
            )),
            Reason::Allowed,
        ),
    ] {
        world.served = served;
        assert_eq!(world.check(json!({})).reason, reason);
    }
    assert_eq!(world.check(json!([])).reason, Reason::ArgumentsInvalid);
}

#[test]
fn a_list_repeats_only_an_element_of_its_own() {
    let tool = json!({"run": {"command": ["tool", "{a}", "--a={a}", "a={a}"]}, "input_schema": {"required": ["a"]}});
    let judgement = World::new(json!({"tool": tool})).decide(json!({"a": [1, 2]}));
    let expected = starting(&["tool", "1", "2", "--a=1", "--a=2", "a=[1,2]"]);
    assert_eq!(judgement.permit().unwrap().job(), &expected);
}

#[test]
fn a_process_cannot_write_the_configuration_even_with_no_scope() {
    let world = World::new(json!({"tool": {"run": {"command": ["true"]}}}));
    let cleared = world.gate.clear("tool", "dev", now(), &world).unwrap();
    assert_eq!(cleared.reach().protected, ["/project/.toolstamp"]);
}

#[test]
fn a_target_out_of_scope_is_named_with_the_entry_that_matters() {
    let world = World::new(json!({
        "scope": {"deny": [{"path": "secrets"}]},
        "tool": {"targets": [
            {"argument": "/path", "type": "path", "access": "read", "optional": true},
            {"argument": "/url", "type": "url", "optional": true},
        ]},
    }));
    for (arguments, words) in [
        (
            json!({"path": "secrets/a"}),
            r#""secrets/a" is covered by the scope's deny entry {"path":"secrets"}"#,
        ),
        (json!({"path": "docs"}), r#"add {"path": "docs", "access": "read"}"#),
        (json!({"url": "ssh://a.test"}), r#"add {"host": "a.test", "schemes": ["ssh"]}"#),
        (json!({"url": 1}), r#"the target "/url""#),
    ] {
        let detail = world.check(arguments).detail;
        assert!(detail.contains(words), "{detail}");
    }
}
