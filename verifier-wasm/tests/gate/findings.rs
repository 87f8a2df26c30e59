//! What an audit's report counts, and how it words each kind of damage.

use serde_json::{Value, json};
use toolstamp_verifier::{
    Digest,
    audit::{
        Audit, AuditVerdict, KeyRole, Line, Part, ProblemCode, Report, document_name,
        is_chain_name, is_seal,
    },
};

use crate::support::{Log, STRANGER, TRUSTED, World, merged};

fn log(calls: usize) -> Log {
    let (world, mut log) = (World::new(json!({})), Log::default());
    let judgement = world.decide(json!({}));
    (0..calls).for_each(|_| log.record(&judgement));
    log
}

fn report(log: &Log) -> Report {
    log.replayed().report(&[TRUSTED.public()], &[])
}

fn seal_of(log: &Log) -> Value {
    report(log).seal().unwrap().into()
}

#[track_caller]
fn assert_first_problem(report: &Report, line: Option<u64>, words: &str) {
    let problem = &report.problems[0];
    assert!(problem.line == line && problem.detail.contains(words), "{problem:?}");
}

#[test]
fn files_are_known_by_their_names_in_any_case_and_seals_by_their_kind() {
    let digest = Digest::of_bytes(b"");
    assert_eq!(document_name(&format!("{}.JSON", digest.hex().to_uppercase())), Some(digest));
    assert_eq!(document_name("policy.json"), None);
    assert_eq!(["a.JSONL", "a.json"].map(is_chain_name), [true, false]);
    let texts = [
        r#"{"kind": "toolstamp/seal/v1"}"#,
        r#"{"kind": "toolstamp/seal/v1", "cha"#,
        r#"{"note": "toolstamp/seal/v1"}"#,
        "junk",
    ];
    assert_eq!(texts.map(|text| is_seal(text.as_bytes())), [true, true, false, false]);
}

#[test]
fn a_line_that_is_no_record_is_named_with_its_cause() {
    for (line, cause) in [
        (Line::Whole(b""), "blank"),
        (Line::Whole(b"\xff"), "not UTF-8"),
        (Line::Whole(b"{}"), "not a record"),
        (Line::TooLong, "12 MiB"),
    ] {
        let mut audit = log(1).replayed();
        audit.add(Part::Line(line));
        assert_first_problem(&audit.report(&[], &[]), Some(2), cause);
    }
}

#[test]
fn a_broken_link_is_named_with_its_likely_cause() {
    let broken = |change: fn(&String) -> String| {
        let mut log = log(3);
        log.lines = log.lines.iter().map(change).collect();
        report(&log)
    };
    assert_first_problem(&broken(|line| format!(" {line}")), Some(1), "reformatted");
    let edited = broken(|line| line.replace("\"dev\"", "\"bob\""));
    assert_first_problem(&edited, Some(1), "line 2 holds another digest");
    let preceded = |line: &String| {
        line.replace("\"prev\":null", &format!("\"prev\":\"{}\"", Digest::of_bytes(b"")))
    };
    assert_first_problem(&broken(preceded), Some(1), "names a line before it");
}

#[test]
fn a_last_line_with_no_ending_is_torn_unless_it_is_whole() {
    let mut log = log(2);
    let last = log.lines.pop().unwrap();
    for (length, records, torn) in [(last.len(), 2, false), (last.len() - 1, 1, true)] {
        let mut audit = log.replayed();
        audit.add(Part::Line(Line::Unended(&last.as_bytes()[..length])));
        let report = audit.report(&[], &[]);
        assert_eq!((report.intact, report.records, report.chains[0].torn), (true, records, torn));
    }
}

#[test]
fn a_report_counts_calls_replays_and_the_keys_that_they_rest_on() {
    let report = report(&log(3));
    let replay = report.replay.unwrap();
    assert_eq!((report.calls, replay.agrees, replay.disagrees, replay.impossible), (3, 3, 0, 0));
    let keys: Vec<_> = report.keys.iter().map(|key| (key.id, key.confirmed, &key.roles)).collect();
    assert_eq!(keys, [(TRUSTED.public().id(), true, &[KeyRole::Signer].into())]);

    let stranger = log(1).replayed().report(&[STRANGER.public()], &[]);
    assert_eq!((stranger.verdict, stranger.keys.len()), (AuditVerdict::Unconfirmed, 1));
}

#[test]
fn a_missing_document_is_one_problem_however_many_records_name_it() {
    let mut log = log(3);
    log.documents.pop_first();
    let report = report(&log);
    assert_eq!((report.problem_count, report.replay.unwrap().impossible), (1, 3));
}

#[test]
fn every_problem_is_counted_and_the_first_hundred_are_listed() {
    let mut forged = log(1);
    forged.lines[0] = forged.lines[0].replace("\"dev\"", "\"bob\"");
    for (damage, listed) in [(0, 1), (99, 100), (150, 100)] {
        let mut audit = forged.replayed();
        (0..damage).for_each(|_| drop(audit.add(Part::Damage("cut"))));
        let report = audit.report(&[], &[]);
        assert_eq!((report.problems.len(), report.problem_count), (listed, damage + 1));
        assert_eq!(report.intact, damage == 0);
    }
}

#[test]
fn a_break_voids_a_seal_only_if_it_lies_among_the_sealed_lines() {
    let mut longer = Log { seal: Some(TRUSTED.sign(seal_of(&log(2)))), ..log(4) };
    let sealed_when_broken_after = |log: &mut Log, line: usize| {
        log.lines[line] = log.lines[line].replace("\"prev\":\"sha256:", "\"prev\":null,\"x\":\"");
        let report = report(log);
        assert_eq!((report.chains[0].broken_at, report.seals[0].records), (Some(line as u64), 2));
        report.sealed
    };
    assert_eq!(sealed_when_broken_after(&mut longer, 3), 2);
    assert_eq!(sealed_when_broken_after(&mut longer, 2), 0);
}

#[test]
fn a_seal_that_cannot_be_used_says_why() {
    let seal = seal_of(&log(1));
    let with = |members: Value| TRUSTED.sign(merged(seal.clone(), &members));
    for (seal, cause) in [
        (seal.clone(), "no signature"),
        (with(json!({"kind": "toolstamp/scope/v1"})), "is not a toolstamp/seal/v1"),
        (with(json!({"chains": {"a.jsonl": {}}})), "/chains"),
    ] {
        let report = report(&Log { seal: Some(seal), ..log(1) });
        assert_eq!(report.problems[0].code, ProblemCode::SealInvalid);
        assert_first_problem(&report, None, cause);
    }
}

#[test]
fn a_log_with_no_record_has_no_seal() {
    assert_eq!(Audit::new().report(&[], &[]).seal(), None);
}
