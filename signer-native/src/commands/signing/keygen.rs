use std::path::PathBuf;

use anyhow::Result;

use super::keys::NewKeyOptions;
use crate::{
    commands::ExitStatus,
    store::{files, project::Project},
    terminal,
};

/// Make a key pair: NAME.key, which signs, and NAME.pub, which projects trust
///
/// Keep NAME.key where agents cannot read it. On a terminal you are offered a passphrase. No file
/// is overwritten, and inside a git work tree the private key is ignored.
#[derive(clap::Args)]
#[command(after_help = "\
Example:
  toolstamp keygen --out ~/keys/alice.key
  toolstamp trust add ~/keys/alice.pub")]
pub(in crate::commands) struct Keygen {
    /// Where the private key goes; the public key goes beside it
    #[arg(long, value_name = "NAME.key")]
    out: PathBuf,
    #[command(flatten)]
    options: NewKeyOptions,
}

impl Keygen {
    pub(in crate::commands) fn run(self, project: &Project) -> Result<ExitStatus> {
        let signer = self.options.create(&self.out, project)?;
        let public = self.out.with_extension("pub");
        terminal::result(format_args!("private key  {}", files::shown(&self.out)))?;
        terminal::result(format_args!("public key   {}", files::shown(&public)))?;
        terminal::result(format_args!("signer id    {}", signer.public().id()))?;
        Ok(ExitStatus::Fine)
    }
}
