//! The options that state a call.

use std::path::{Path, PathBuf};

use anyhow::Result;
use toolstamp_verifier::project::Request;

use crate::store::files;

#[derive(clap::Args)]
pub(super) struct CallOptions {
    /// The tool's name
    tool: String,
    /// Who calls it
    #[arg(long)]
    agent: String,
    /// The arguments as JSON, @FILE to read them from a file, or - for standard input
    #[arg(long, value_name = "JSON", default_value = "{}", allow_hyphen_values = true)]
    args: String,
    /// An approval from `toolstamp approve` [default: the one in .toolstamp/approvals]
    #[arg(long, value_name = "FILE")]
    approval: Option<PathBuf>,
}

impl CallOptions {
    /// Reads the files that the options name.
    pub(super) fn read(self) -> Result<Request> {
        let arguments = match self.args.strip_prefix('@').or((self.args == "-").then_some("-")) {
            Some(file) => files::read_input(Path::new(file))?,
            None => self.args.clone().into_bytes(),
        };
        let approval = self.approval.as_deref().map(files::read_input).transpose()?;
        Ok(Request { tool: self.tool, agent: self.agent, arguments, approval })
    }
}
