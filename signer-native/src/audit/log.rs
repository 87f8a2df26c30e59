//! A log on disk: an audit folder or an evidence file.

use std::{
    fs::File,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use toolstamp_verifier::audit::{Audit, Calls, Entry, EvidenceReader, NotEvidence, Part, Report};

use super::{
    Filter,
    folder::Folder,
    stream::{Sink, in_chunks},
};
use crate::store::{files, project::Project};

/// A log and the seals to hold it to.
pub(crate) struct LogSource {
    pub(crate) path: PathBuf,
    seals: Vec<Vec<u8>>,
    progress: bool,
}

/// How a command is told which log to read.
#[derive(clap::Args)]
pub(crate) struct LogOptions {
    /// An audit folder or an evidence file [default: .toolstamp/audit]
    log: Option<PathBuf>,
    /// A seal that the log must extend; may be repeated
    #[arg(long, value_name = "FILE")]
    pub(crate) seal: Vec<PathBuf>,
}

impl LogOptions {
    pub(crate) fn open(&self, project: &Project) -> Result<LogSource> {
        let path = self.path(project);
        // Under a seal, a log that is gone is a finding and not a mistake in the command.
        ensure!(
            path.exists() || !self.seal.is_empty(),
            "there is no audit log at {}; the first `toolstamp call` starts one, or name a folder or evidence file",
            path.display()
        );
        let seals = self.seal.iter().map(|seal| files::read_input(seal)).collect::<Result<_>>()?;
        Ok(LogSource { path, seals, progress: true })
    }

    /// Gives a function that passes on what the log has gained since its last call.
    pub(crate) fn follow(
        &self,
        project: &Project,
    ) -> Result<impl FnMut(Sink<'_>) -> Result<()> + use<>> {
        let path = self.path(project);
        ensure!(!path.is_file(), "{} does not grow; only a folder can be followed", path.display());
        let mut folder = Folder::new(&path);
        Ok(move |each: Sink<'_>| folder.read_new(&ProgressBar::hidden(), each))
    }

    fn path(&self, project: &Project) -> PathBuf {
        self.log.clone().unwrap_or_else(|| project.audit_dir())
    }
}

impl LogSource {
    /// Gives the whole log to an audit, and each record to `each`.
    pub(crate) fn audit(
        &self,
        mut audit: Audit,
        mut each: impl FnMut(&Audit, Entry) -> Result<()>,
    ) -> Result<Audit> {
        let mut is_empty = true;
        self.read(|part| {
            is_empty = false;
            audit.add(part).map_or(Ok(()), |entry| each(&audit, entry))
        })?;
        ensure!(
            !is_empty,
            "{} holds no chain (*.jsonl); name the audit folder",
            self.path.display()
        );
        Ok(audit)
    }

    /// The calls that match, and whether the log is intact.
    pub(crate) fn calls(&self, filter: &Filter) -> Result<(Calls, Report)> {
        let mut calls = Calls::default();
        let audit = self.audit(Audit::new(), |_, entry| {
            filter.keep(entry, &mut calls);
            Ok(())
        })?;
        Ok((calls, audit.report(&[], &[])))
    }

    /// For a command that prints while it reads.
    pub(crate) fn without_progress(self) -> Self {
        Self { progress: false, ..self }
    }

    /// Passes on the seals, then the log as it stands.
    pub(crate) fn read(&self, mut each: impl FnMut(Part<'_>) -> Result<()>) -> Result<()> {
        self.seals.iter().try_for_each(|seal| each(Part::Seal(seal)))?;
        let bar = self.progress_bar()?;
        if self.path.is_dir() || !self.path.exists() {
            return Folder::new(&self.path).read_to_end(&bar, &mut each);
        }
        read_evidence(&self.path, &bar, &mut each).map_err(|error| {
            match error.is::<NotEvidence>() {
                true => error.context(self.path.display().to_string()),
                false => error,
            }
        })
    }

    /// It is drawn on standard error, and only when that is a terminal.
    fn progress_bar(&self) -> Result<ProgressBar> {
        let style = ProgressStyle::with_template("{wide_bar} {bytes}/{total_bytes}, {eta} left")?;
        let bar = if self.progress { ProgressBar::no_length() } else { ProgressBar::hidden() };
        Ok(bar.with_style(style).with_finish(ProgressFinish::AndClear))
    }
}

fn read_evidence(path: &Path, bar: &ProgressBar, each: Sink<'_>) -> Result<()> {
    let file = File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
    bar.set_length(file.metadata()?.len());
    let mut reader = EvidenceReader::default();
    in_chunks(path, bar.wrap_read(file), |chunk| reader.feed(chunk, &mut *each))?;
    reader.finish(each)
}
