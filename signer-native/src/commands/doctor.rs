use anyhow::Result;
use toolstamp_verifier::text::visible;

use super::ExitStatus;
use crate::{
    adopt::doctor::{self, Check, Grade},
    store::project::Project,
    terminal::{self, BAD, CAUTION, GOOD, paint},
};

/// Say what confinement this machine gives, which servers start, and how to mend the rest
///
/// Each server is started as for a call, with the variables that the client would give it. No tool
/// is called. The exit status is 1 if a check fails.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  toolstamp doctor")]
pub(super) struct Doctor {
    /// Whose tools to try [default: the gateway's agent, or dev]
    #[arg(long)]
    agent: Option<String>,
    /// Print one {"subject", "is_server", "status", "detail", "remedy"} per line
    #[arg(long)]
    json: bool,
}

impl Doctor {
    pub(super) fn run(self, project: &Project) -> Result<ExitStatus> {
        let mut has_failed = false;
        doctor::examine(project, self.agent, &mut |check| {
            has_failed |= check.status == Grade::Failed;
            Ok(if self.json { terminal::json(&check) } else { print(&check) }?)
        })?;
        Ok(ExitStatus::refused_if(has_failed))
    }
}

fn print(Check { subject, status, detail, remedy, .. }: &Check) -> std::io::Result<()> {
    let label = match status {
        Grade::Ok => paint(GOOD, "ok  "),
        Grade::Warning => paint(CAUTION, "warn"),
        Grade::Failed => paint(BAD, "FAIL"),
    };
    terminal::result(format_args!("{label} {}: {}", visible(subject), visible(detail)))?;
    remedy.iter().try_for_each(|remedy| terminal::result(format_args!("     {}", visible(remedy))))
}
