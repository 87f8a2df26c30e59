//! `audit archive`, and logs that are long enough to be read on several cores.

use std::{
    fs::{self, File},
    net::TcpListener,
    path::Path,
};

use serde_json::json;
use toolstamp_verifier::{
    Digest,
    documents::record::{Head, Record},
};

use crate::support::{Key, Project, json_lines};

const CHAIN: &str = ".toolstamp/audit/cli-1.jsonl";
const ARCHIVE: &str = "toolstamp audit seal --key ~/test.key --out seal.json
    toolstamp audit archive --seal seal.json";

/// One call has brought a label that forbids `send`, and used half of the budget of `sh`.
fn labelled() -> Project {
    let project = Project::new();
    project.key_file();
    project.script("true", json!({"labels": ["untrusted"]}));
    project.tool("send", json!({"run": {"command": ["true"]}}));
    project.policy(json!({"rules": [
        {"id": "all", "effect": "allow"},
        {"id": "leak", "effect": "deny", "tools": ["send"], "after": ["untrusted"]},
        {"id": "two", "effect": "deny", "tools": ["sh"], "beyond": {"calls": 2, "per": "1h"}},
    ]}));
    project.call("sh", json!({})).exits(0);
    project
}

#[test]
fn an_archived_chain_is_still_verified_replayed_and_exported() {
    let project = labelled();
    let before = project.read(CHAIN);
    project.shell(ARCHIVE).exits(0).says("archived 1 chain");
    assert_eq!(project.shell(&format!("gzip -dc {CHAIN}.gz")).stdout, before);
    project.call("sh", json!({})).exits(0);
    assert!(!project.root.join(CHAIN).exists());
    let replay = project.run(&["audit", "replay", "--seal", "seal.json"]);
    replay.exits(0).says("2 agree").says("2 sealed, 2 unsealed");
    project.shell(ARCHIVE).exits(0).says("archived 1 chain");
    assert_eq!(json_lines(&project.run(&["audit", "show", "--json"]).stdout).len(), 2);
    let export = "toolstamp audit export --seal seal.json --out e.jsonl.gz";
    let carried =
        format!("{export}; {export}; gzip -t e.jsonl.gz; toolstamp audit replay e.jsonl.gz");
    project.shell(&carried).exits(0).says("4 sealed");

    project.shell(&format!("gzip -dc {CHAIN}.gz | sed 1s/dev/eve/ | gzip > x; mv x {CHAIN}.gz"));
    project.run(&["audit", "verify", "--seal", "seal.json"]).exits(1).says("CHAIN_BROKEN");
    project.write(format!("{CHAIN}.gz"), "damaged beyond reading");
    project.run(&["audit", "verify"]).exits(2).says("cli-1.jsonl.gz");
}

#[test]
fn labels_and_budgets_outlast_archiving_and_a_lost_or_stale_journal() {
    for loss in ["rm -r .toolstamp/history", "cp old .toolstamp/history/journal"] {
        let project = labelled();
        project.shell("cp .toolstamp/history/journal old").exits(0);
        project.call("sh", json!({})).exits(0);
        project.shell(&format!("{ARCHIVE}; {loss}")).exits(0);
        project.call("sh", json!({})).exits(1).says("\"two\"");
        project.call("send", json!({})).exits(1).says("line 1 of cli-1.jsonl");
        project.run(&["audit", "replay"]).exits(0);
    }
}

#[test]
fn a_chain_that_is_unsealed_in_use_or_altered_stays() {
    let project = labelled();
    project.run(&["audit", "archive"]).exits(2).says("--seal");
    let writer = File::open(project.root.join(CHAIN)).unwrap();
    writer.lock().unwrap();
    project.shell(ARCHIVE).exits(0).says("a gate may be writing");
    writer.unlock().unwrap();
    project.call("sh", json!({})).exits(0);
    let archive = || project.run(&["audit", "archive", "--seal", "seal.json"]);
    archive().exits(0).says("records after the seal");
    project.edit(CHAIN, "dev", "eve");
    archive().exits(1).says("Nothing was archived");
    assert!(!project.root.join(format!("{CHAIN}.gz")).exists());
}

#[test]
fn archiving_that_was_cut_short_is_harmless_and_can_be_finished() {
    let project = labelled();
    let before = project.read(CHAIN);
    project.shell(ARCHIVE).exits(0);
    project.write(CHAIN, &before);
    project.run(&["audit", "verify", "--seal", "seal.json"]).exits(0).says("2 records");
    project.call("sh", json!({})).exits(0);
    assert_eq!(project.read(CHAIN), before);
    project.shell(ARCHIVE).exits(0).says("archived 2 chains");
}

#[test]
fn a_break_is_found_on_its_own_line_wherever_it_lies_in_a_long_chain() {
    let project = Project::new();
    project.call("absent", json!({})).exits(1);
    let record: Record = serde_json::from_str(&project.read(CHAIN)).unwrap();
    let mut head = Head::default();
    let lines: Vec<_> = (0..2500).map(|_| head.append(record.clone())).collect();
    project.write(CHAIN, lines.concat());
    project.run(&["audit", "verify"]).exits(0).says("2500 records");
    for line in [1, 1300, 2499] {
        let mut edited = lines.clone();
        edited[line - 1] = edited[line - 1].replace("absent", "forged");
        fs::write(project.root.join(CHAIN), edited.concat()).unwrap();
        let report = project.run(&["audit", "verify", "--json"]).exits(1).json();
        assert_eq!([&report["problems"][0]["line"], &report["records"]], [line, 2500]);
    }
}

#[test]
fn a_version_2_archive_collectors_copy_and_position_are_still_understood() {
    let (project, silent) = (Project::empty(), TcpListener::bind("127.0.0.1:0").unwrap());
    let url = format!("http://{}/v1/logs", silent.local_addr().unwrap());
    let samples = Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/formats/v2");
    let position = Digest::of_bytes(format!("sample\n{url}").as_bytes()).hex();
    let script = format!(
        "cp -R '{0}/conversations' .toolstamp; cp '{0}'/audit/* .
        rm -r {CHAIN} .toolstamp/history; mv cli-1.jsonl.gz .toolstamp/audit
        mkdir -p ~/.local/state/toolstamp/otlp; mv position.json ~/.local/state/toolstamp/otlp/{position}.json
        toolstamp audit replay; toolstamp audit replay collected.jsonl
        toolstamp audit verify --collected collected.jsonl --origin sample
        toolstamp audit export --otlp {url} --origin sample --retry-for 0s",
        samples.display()
    );
    project.shell(&script).exits(0).says("copy of 10 records").says("sent 0 records");
    let check = project.shell("toolstamp check mail --agent dev --conversation chat-1");
    check.exits(4).says("from the call of \"fetch\"");
}

#[test]
fn a_catalog_is_told_with_its_signers_and_remembered_once_it_is_archived() {
    let (project, bob) = (labelled(), Key::new());
    bob.save(&project.home.join("bob.key"));
    project.write(".toolstamp/trust/bob.pub", bob.public().to_pem());
    let publish = "toolstamp publish --yes --key ~/test.key";
    let first = format!("{publish} --project acme/app --signers 2; cp .toolstamp/catalog.json ~");
    project.shell(&first).exits(0);
    project.tool("more", json!({}));
    project.shell(&format!("{publish}; toolstamp endorse --yes --key ~/bob.key")).exits(0);
    project.call("sh", json!({})).exits(0);
    project.run(&["audit", "show", "--story"]).says("Under catalog 2, signed by test, bob:");
    let rollback = "rm -r .toolstamp/history; cp ~/catalog.json .toolstamp";
    project.shell(&format!("{ARCHIVE}; {rollback}")).exits(0).says("archived 1 chain");
    project.call("sh", json!({})).exits(1).says("has already seen version 2");
}
