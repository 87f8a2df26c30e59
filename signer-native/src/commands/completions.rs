use std::io::{self, Write};

use anyhow::Result;
use clap::CommandFactory;
use clap_complete::Shell;

use super::{Cli, ExitStatus};

/// Print a shell's completion script
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  source <(toolstamp completions bash)
  toolstamp completions fish > ~/.config/fish/completions/toolstamp.fish")]
pub(super) struct Completions {
    shell: Shell,
}

impl Completions {
    pub(super) fn run(self) -> Result<ExitStatus> {
        // The generator panics when a write fails, so it gets a buffer.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "toolstamp", &mut script);
        io::stdout().write_all(&script)?;
        Ok(ExitStatus::Fine)
    }
}
