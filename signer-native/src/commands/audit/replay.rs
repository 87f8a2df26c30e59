use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::json;
use toolstamp_verifier::{
    audit::{Audit, AuditVerdict, PlacedRecord, Prediction, Trial},
    documents::record::Record,
    text::visible,
};

use crate::{
    audit::{self, LogOptions, LogSource},
    commands::ExitStatus,
    store::{files, project::Project},
    terminal::{self, counted},
};

const BASIS: &str = "
Recomputed:
  Signatures, validity, the catalog, expiry, agent, tier, scope, labels, budgets and rules

Taken as recorded:
  Pins, the schema check, confinement, and a person's answer at the client
  Which targets the arguments name, and which conditions they meet";

/// Verify the log, and decide every call again from its stored documents
///
/// With --policy, list instead the past calls that another policy would decide differently.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  toolstamp audit replay --seal seal.json
  toolstamp audit replay --policy draft.json")]
pub(super) struct Replay {
    #[command(flatten)]
    log: LogOptions,
    /// A policy to try on the past calls
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
    /// Print the report as JSON; with --policy, one line for each call that is listed
    #[arg(long)]
    json: bool,
}

impl Replay {
    pub(super) fn run(self, project: &Project) -> Result<ExitStatus> {
        let log = self.log.open(project)?;
        if let Some(policy) = &self.policy {
            return try_policy(log.without_progress(), policy, self.json);
        }
        let keys = audit::keys(&project.trust_dir())?;
        let audit = log.check(Audit::replaying())?;
        let report = audit.report(&keys, &audit::keys(&project.approvers_dir())?);
        if self.json {
            terminal::json(&report)?;
        } else {
            audit::print(&report)?;
            terminal::result(BASIS)?;
        }
        Ok(ExitStatus::refused_if(report.verdict != AuditVerdict::Passed))
    }
}

fn try_policy(log: LogSource, policy: &Path, as_json: bool) -> Result<ExitStatus> {
    let mut trial =
        Trial::new(&files::read_input(policy)?).context(policy.display().to_string())?;
    let (mut changed, mut unknown) = (0, 0);
    let (is_ordered, mut held) = (trial.remembers(), Vec::new());
    let mut try_on = |audit: &Audit, entry: &PlacedRecord| -> Result<()> {
        let Record::Decision(call) = &entry.record else { return Ok(()) };
        let prediction = trial.predict(audit, call);
        let to = match &prediction {
            Prediction::Same => return Ok(()),
            Prediction::Changes { to } => {
                changed += 1;
                terminal::reason(to.reason)
            }
            Prediction::Unknown => {
                unknown += 1;
                "cannot tell without the arguments".into()
            }
        };
        if as_json {
            let (chain, line) = (&entry.chain, entry.line);
            return Ok(terminal::json(
                &json!({"chain": chain, "line": line, "record": call, "prediction": prediction}),
            )?);
        }
        let (agent, tool) = (visible(&call.agent), visible(&call.tool));
        let from = terminal::reason(call.reason);
        Ok(terminal::result(format_args!("{}  {agent}  {tool}  {from} -> {to}", call.time))?)
    };
    let audit = log.audit(Audit::new(), |audit, entry| match &entry.record {
        Record::Decision(call) if is_ordered => {
            held.push(((call.time, call.turn), entry));
            Ok(())
        }
        _ => try_on(audit, &entry),
    })?;
    held.sort_by_key(|(when, _)| *when);
    held.iter().try_for_each(|(_, entry)| try_on(&audit, entry))?;
    let report = audit.report(&[], &[]);
    terminal::message(format_args!(
        "Of {}, {changed} would change and {unknown} cannot be told.",
        counted(report.calls, "call")
    ));
    Ok(ExitStatus::refused_if(audit::warn_if_broken(&report)))
}
