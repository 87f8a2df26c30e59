use anyhow::{Error, Result};
use toolstamp_verifier::text::visible;

use super::ExitStatus;
use crate::{
    confine,
    dispatch::{Dispatcher, Gatehouse},
    gateway, runtime,
    store::project::Project,
    terminal,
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
        for (name, offer) in gate.keeper().offers(&self.agent).map_err(Error::msg)? {
            if let Err(decision) = offer {
                terminal::message(format_args!(
                    "withheld: {} ({})",
                    visible(&name),
                    decision.reason
                ));
            }
        }
        runtime::run(async |stop| gateway::serve(Dispatcher::new(gate), self.agent, stop).await)?;
        Ok(ExitStatus::Fine)
    }
}
