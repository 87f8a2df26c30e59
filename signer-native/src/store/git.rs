//! Asks git about the project.

use std::{
    io::{BufRead, BufReader, Read, Write},
    path::Path,
    process::{Child, ChildStdout, Command, Stdio},
};

use anyhow::{Context, Result, ensure};
use toolstamp_verifier::json::MAX_BYTES;

pub(crate) fn output(root: &Path, arguments: &[&str]) -> Result<Vec<u8>> {
    let ran =
        Command::new("git").current_dir(root).args(arguments).output().context("cannot run git")?;
    ensure!(ran.status.success(), "{}", String::from_utf8_lossy(&ran.stderr).trim());
    Ok(ran.stdout)
}

/// Reads any number of objects through one process.
pub(crate) struct Objects(Child, BufReader<ChildStdout>);

impl Objects {
    pub(crate) fn open(root: &Path) -> Option<Self> {
        let mut command = Command::new("git");
        command.current_dir(root).args(["cat-file", "--batch"]).stderr(Stdio::null());
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().ok()?;
        let answers = BufReader::new(child.stdout.take()?);
        Some(Self(child, answers))
    }

    /// `None` for an object that is missing, or too large for a document.
    pub(crate) fn read(&mut self, id: &str) -> Option<Vec<u8>> {
        self.0.stdin.as_mut()?.write_all(format!("{id}\n").as_bytes()).ok()?;
        let mut heading = String::new();
        self.1.read_line(&mut heading).ok()?;
        let size: u64 = heading.split_whitespace().nth(2)?.parse().ok()?;
        let (mut object, mut bytes) = ((&mut self.1).take(size + 1), Vec::new());
        if size > MAX_BYTES as u64 {
            return std::io::copy(&mut object, &mut std::io::sink()).ok().and(None);
        }
        object.read_to_end(&mut bytes).ok()?;
        bytes.pop();
        Some(bytes)
    }
}

impl Drop for Objects {
    fn drop(&mut self) {
        let _ = self.0.wait();
    }
}
