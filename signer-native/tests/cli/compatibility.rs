//! Files as each released format version wrote them. They are never made again: a later version
//! must open them as they are.

use std::path::Path;

use crate::support::Project;

fn version_1() -> Project {
    let (project, samples) =
        (Project::empty(), Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/formats/v1"));
    project
        .shell(&format!("cp -R '{}/.' . && mv toolstamp .toolstamp", samples.display()))
        .exits(0);
    project
}

#[test]
fn version_1_documents_verify_and_decide_as_they_did() {
    version_1().shell("toolstamp verify --require-signed-policy && toolstamp test").exits(0);
}

#[test]
fn a_version_1_log_replays_under_its_seal_and_can_be_extended() {
    let project = version_1();
    project.run(&["audit", "replay", "evidence.jsonl"]).exits(0).says(" 0 unsealed");
    project.run(&["call", "unknown", "--agent", "dev"]).exits(1);
    project
        .run(&["audit", "replay", "--seal", "seal.json"])
        .exits(0)
        .says(" 1 unsealed")
        .says("in 2 chains");
}

#[test]
fn a_version_1_request_can_be_approved_and_its_approval_is_still_understood() {
    let project = version_1();
    project.shell("toolstamp keygen --out ~/a.key; toolstamp approve --yes --key ~/a.key --out ~/ok.json .toolstamp/approvals/*.request.json").exits(0);
    let again =
        project.run(&["check", "deploy", "--agent", "dev", "--args", r#"{"to": "production"}"#]);
    again.exits(4).says("it has been used");
}
