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
/// Only a seal shows that the log was not cut or rewritten as a whole.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  toolstamp audit verify --seal seal.json
  toolstamp audit verify --trust ~/keys evidence.jsonl")]
pub(super) struct Verify {
    #[command(flatten)]
    log: LogOptions,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
}

impl Verify {
    pub(super) fn run(self, project: &Project) -> Result<ExitStatus> {
        let keys = audit::keys(&project.trust_dir())?;
        let audit = self.log.open(project)?.audit(Audit::new(), |_, _| Ok(()))?;
        let report = audit.report(&keys, &[]);
        if self.json { terminal::json(&report) } else { audit::print(&report) }?;
        Ok(ExitStatus::refused_if(report.verdict != AuditVerdict::Passed))
    }
}
