use std::{
    io::{self, Write},
    path::PathBuf,
};

use anyhow::{Context, Result};
use toolstamp_verifier::json;

use super::ExitStatus;
use crate::store::files;

/// Print a JSON file's RFC 8785 canonical bytes, with no newline after them
#[derive(clap::Args)]
#[command(after_help = "Example:\n  toolstamp canon .toolstamp/policy.json | sha256sum")]
pub(super) struct Canon {
    /// The file, or - for standard input
    file: PathBuf,
}

impl Canon {
    pub(super) fn run(self) -> Result<ExitStatus> {
        let bytes = files::read_input(&self.file)?;
        let text = json::canonicalize(&bytes).with_context(|| self.file.display().to_string())?;
        let mut output = io::stdout();
        output.write_all(text.as_bytes())?;
        output.flush()?;
        Ok(ExitStatus::Fine)
    }
}
