/// Sign
#[derive(clap::Args)]
pub(in crate::commands) struct Sign {}

impl Sign {
    pub(in crate::commands) fn run(
        self,
        _: &crate::project::Project,
    ) -> anyhow::Result<crate::commands::Status> {
        anyhow::bail!("this command is not built yet")
    }
}
