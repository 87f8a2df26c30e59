use anyhow::Result;

use super::review::Review;
use crate::{
    commands::{ExitStatus, import::print_report},
    import::{self, UpgradeStep},
    review::{documents, history},
    store::project::Project,
};

/// Move a server to a newer version, and review what that changes
///
/// A copy that Toolstamp installed is replaced; if the new one does not start, the old one stays.
/// Any other server is only imported again, so upgrade it first. The server is started once,
/// unconfined. Its tools are denied until their new manifests are signed.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  toolstamp upgrade memory
  toolstamp upgrade memory --to 2026.8.31 --key ~/keys/me.key")]
pub(in crate::commands) struct Upgrade {
    /// The server, as its tools' names begin
    name: String,
    /// The version of its package [default: the latest]
    #[arg(long, value_name = "VERSION")]
    to: Option<String>,
    /// Keep its version, and pin its files as they are on this platform too
    #[arg(long, conflicts_with = "to")]
    add_platform: bool,
    #[command(flatten, next_help_heading = "Review")]
    review: Review,
}

impl Upgrade {
    pub(in crate::commands) fn run(self, project: &Project) -> Result<ExitStatus> {
        let step = if self.add_platform {
            UpgradeStep::AddPlatform
        } else {
            UpgradeStep::To(self.to.as_deref())
        };
        let request = import::upgrade_request(project, &self.name, &step)?;
        // An import takes the signature off what it changes, and the review then needs the old text.
        for document in documents::read(project)? {
            if !document.is_pending && document.server() == Some(&self.name) {
                history::remember(&document.path, document.text.as_bytes());
            }
        }
        let imported = print_report(&import::import(project, request)?, |_| Ok(()))?;
        let reviewed = self.review.run(project)?;
        Ok(if reviewed == ExitStatus::Fine { imported } else { reviewed })
    }
}
