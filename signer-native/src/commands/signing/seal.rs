use std::path::PathBuf;

use anyhow::{Context, Result};
use toolstamp_verifier::audit::{Audit, AuditVerdict, is_seal};

use super::keys::KeyOption;
use crate::{
    audit::{self, LogOptions},
    commands::ExitStatus,
    store::{files, project::Project},
    terminal::{self, counted},
};

/// Sign the length and head of every chain, so that no later change to them goes unnoticed
///
/// A log that is broken, or that no longer extends an earlier seal, is refused. A seal that is
/// already at --out counts as an earlier one. Keep the seal where the agent cannot reach it.
#[derive(clap::Args)]
#[command(after_help = "\
Example:
  toolstamp audit seal --key ~/keys/alice.key --seal monday.json --out tuesday.json")]
pub(in crate::commands) struct Seal {
    #[command(flatten)]
    log: LogOptions,
    #[command(flatten)]
    key: KeyOption,
    /// Where the seal goes
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
}

impl Seal {
    pub(in crate::commands) fn run(mut self, project: &Project) -> Result<ExitStatus> {
        if files::ensure_replaceable(&self.out, "seal", is_seal)? {
            self.log.seal.push(self.out.clone());
        }
        let signer = self.key.load()?;
        let mut keys = audit::keys(&project.trust_dir())?;
        keys.push(signer.public().clone());
        let report = self.log.open(project)?.check(Audit::new())?.report(&keys, &[]);
        if report.verdict != AuditVerdict::Passed {
            audit::print(&report)?;
            terminal::message("The log was not sealed.");
            return Ok(ExitStatus::Refused);
        }
        let seal = signer.sign(report.seal().context("the log has no record to seal")?.into())?;
        files::write_atomically(&self.out, format!("{seal:#}\n").as_bytes(), 0o666)?;
        let records = counted(report.records, "record");
        terminal::result(format_args!("sealed {records} in {}", files::shown(&self.out)))?;
        Ok(ExitStatus::Fine)
    }
}
