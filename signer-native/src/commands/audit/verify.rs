use std::path::PathBuf;

use anyhow::Result;
use toolstamp_verifier::audit::{Audit, AuditVerdict};

use crate::{
    audit::{self, LogOptions},
    commands::ExitStatus,
    store::project::Project,
    terminal,
};

/// Check every chain and stored document, and name the first broken record
///
/// Only a seal, or a collector's copy, shows that the log was not cut or rewritten as a whole.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  toolstamp audit verify --seal seal.json
  toolstamp audit verify --trust ~/keys evidence.jsonl")]
pub(super) struct Verify {
    #[command(flatten)]
    log: LogOptions,
    /// A file of what an OpenTelemetry collector stored, which the log must extend
    #[arg(long, value_name = "FILE")]
    collected: Option<PathBuf>,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
}

impl Verify {
    pub(super) fn run(self, project: &Project) -> Result<ExitStatus> {
        let keys = audit::keys(&project.trust_dir())?;
        let (log, heads) = match &self.collected {
            Some(file) => {
                let log = self.log.open_even_if_gone(project)?;
                let heads = log.heads_in(file)?;
                (log, heads)
            }
            None => (self.log.open(project)?, Vec::new()),
        };
        let copied: u64 = heads.iter().fold(0, |sum, head| sum.saturating_add(head.line));
        let report = log.check(Audit::new().extending(heads))?.report(&keys, &[]);
        if self.json { terminal::json(&report) } else { audit::print(&report) }?;
        if self.collected.is_some() && report.intact && !self.json {
            let records = terminal::counted(copied, "record");
            terminal::result(format_args!("  it extends the collector's copy of {records}"))?;
        }
        Ok(ExitStatus::refused_if(report.verdict != AuditVerdict::Passed))
    }
}
