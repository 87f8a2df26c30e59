use std::sync::Arc;

use anyhow::Result;

use super::ExitStatus;
use crate::{
    confine,
    dispatch::{Dispatcher, Gatehouse, Servers},
    gateway, runtime,
    store::project::Project,
};

/// Offer the project's tools to an MCP client, on standard input and output
///
/// Only verified tools that the agent may call are listed, in their manifests' words. Every call
/// is decided and recorded.
#[derive(clap::Args)]
#[command(after_help = r#"Example, in an MCP client's configuration:
  {"mcpServers": {"tools": {"command": "toolstamp",
                            "args": ["-C", "/path/to/project", "serve", "--agent", "dev"]}}}"#)]
pub(super) struct Serve {
    /// The agent that the client's calls are made as
    #[arg(long)]
    agent: String,
}

impl Serve {
    pub(super) fn run(self, project: &Project) -> Result<ExitStatus> {
        confine::expect_many_calls();
        let gate = Gatehouse::open(project)?;
        runtime::run(async |stop| {
            let dispatcher = Arc::new(Dispatcher::new(gate));
            // This says what is withheld, also if the client never asks.
            dispatcher.list(&self.agent, Servers::AsTheyAre).await?;
            gateway::serve(dispatcher, self.agent, stop).await
        })?;
        Ok(ExitStatus::Fine)
    }
}
