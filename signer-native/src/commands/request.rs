//! The options that state a call.

use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::{gate::Request, store::files};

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

/// The options, with the files that they name read.
pub(super) struct StatedCall {
    options: CallOptions,
    arguments: Vec<u8>,
    approval: Option<Vec<u8>>,
}

impl CallOptions {
    pub(super) fn read(self) -> Result<StatedCall> {
        let arguments = match self.args.strip_prefix('@').or((self.args == "-").then_some("-")) {
            Some(file) => files::read_input(Path::new(file))?,
            None => self.args.clone().into_bytes(),
        };
        let approval = self.approval.as_deref().map(files::read_input).transpose()?;
        Ok(StatedCall { options: self, arguments, approval })
    }
}

impl StatedCall {
    pub(super) fn request(&self) -> Request<'_> {
        let Self { options: CallOptions { tool, agent, .. }, arguments, approval } = self;
        Request { tool, agent, arguments, approval: approval.as_deref() }
    }
}
