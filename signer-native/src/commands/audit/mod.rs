/// Audit
#[derive(clap::Args)]
pub(in crate::commands) struct Audit {}

impl Audit {
    pub(in crate::commands) fn run(
        self,
        _: &crate::project::Project,
    ) -> anyhow::Result<crate::commands::Status> {
        anyhow::bail!("this command is not built yet")
    }
}
