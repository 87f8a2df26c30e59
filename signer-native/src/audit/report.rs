//! An audit's result in words.

use std::io;

use toolstamp_verifier::{
    Provenance,
    audit::{AuditVerdict, KeyRole, Problem, Report},
    text::visible,
};

use crate::terminal::{self, BAD, CAUTION, GOOD, counted, paint};

pub(crate) fn print(report: &Report) -> io::Result<()> {
    let verdict = match report.verdict {
        AuditVerdict::Passed => paint(GOOD, "intact"),
        AuditVerdict::Unconfirmed => paint(CAUTION, "unconfirmed"),
        AuditVerdict::Failed => paint(BAD, "failed"),
    };
    let (records, calls) = (counted(report.records, "record"), counted(report.calls, "call"));
    let chains = counted(report.chains.len(), "chain");
    let mut lines = vec![format!("{verdict}: {records} of {calls} in {chains}")];
    lines.extend(report.problems.iter().map(described));
    let unlisted = report.problem_count - report.problems.len() as u64;
    lines.extend((unlisted > 0).then(|| format!("and {unlisted} more")));
    for chain in report.chains.iter().filter(|chain| chain.torn) {
        let name = visible(&chain.name);
        lines.push(format!(
            "{name}: the last line is torn, as a crash leaves it; it is not a record"
        ));
    }
    lines.push(match report.seals.as_slice() {
        [] => {
            "unsealed: whoever can write the log could have cut or rewritten it; pass --seal".into()
        }
        _ => format!(
            "{} sealed, {} unsealed",
            report.sealed,
            report.records.saturating_sub(report.sealed)
        ),
    });
    if let Some(replay) = report.replay {
        let corrected = match replay.corrected {
            0 => String::new(),
            count => format!(
                ", {count} decided by an earlier release whose fault has since been corrected"
            ),
        };
        let (agrees, disagrees, impossible) = (replay.agrees, replay.disagrees, replay.impossible);
        lines.push(format!(
            "replay: {agrees} agree, {disagrees} disagree, {impossible} lack a document{corrected}"
        ));
    }
    let approvers = report.keys.iter().filter(|key| key.roles.contains(&KeyRole::Approver));
    lines.extend(approvers.map(|key| format!("approvals by {}", key.id)));
    let unknown = report.seals.iter().filter(|seal| seal.code == Provenance::UnknownSigner);
    let unconfirmed = report.keys.iter().filter(|key| !key.confirmed).map(|key| key.id);
    for signer in unknown.filter_map(|seal| seal.signer).chain(unconfirmed) {
        lines.push(format!(
            "{} {signer} is not among your keys; if you trust it, add it to the folder that --trust names",
            paint(CAUTION, Provenance::UnknownSigner)
        ));
    }
    terminal::result(lines.join("\n  "))
}

/// For a command whose result is something else. Returns whether the log is broken.
pub(crate) fn warn_if_broken(report: &Report) -> bool {
    if let Some(first) = report.problems.first() {
        terminal::warning(match report.intact {
            true => "the log does not replay; `toolstamp audit replay` lists every problem",
            false => "the log is not intact; `toolstamp audit verify` lists every problem",
        });
        terminal::message(format_args!("  {}", described(first)));
    }
    !report.problems.is_empty()
}

fn described(Problem { code, chain, line, detail, .. }: &Problem) -> String {
    let line = line.map(|line| format!(" line {line}")).unwrap_or_default();
    let place =
        chain.as_ref().map(|chain| format!(" {}{line}", visible(chain))).unwrap_or_default();
    format!("{}{place}: {}", paint(BAD, code), visible(detail))
}
