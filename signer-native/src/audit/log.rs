//! A log on disk: an audit folder, an evidence file, or what a collector stored.

use std::{
    fs::File,
    io::{BufRead, BufReader, Read},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use flate2::read::MultiGzDecoder;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use toolstamp_verifier::audit::{
    Agreement, Audit, Calls, CopiedHead, EvidenceReader, LoggedCall, NotEvidence, Part,
    PlacedRecord, ProblemCode, Report,
};

use super::{
    Filter,
    folder::Folder,
    otlp::Collected,
    parallel,
    stream::{Sink, in_chunks, is_gzip_name},
};
use crate::store::{files, project::Project};

/// A log and the seals to hold it to.
pub(crate) struct LogSource {
    pub(crate) path: PathBuf,
    /// The folder that its origin names.
    known_as: PathBuf,
    seals: Vec<Vec<u8>>,
    origin: Option<String>,
    progress: bool,
    /// Whether a log that is gone is a finding, and not a mistake in the command.
    may_be_gone: bool,
}

/// How a command is told which log to read.
#[derive(Clone, clap::Args)]
pub(crate) struct LogOptions {
    /// An audit folder, an evidence file, or a collector's file [default: .toolstamp/audit]
    pub(crate) log: Option<PathBuf>,
    /// A seal that the log must extend; may be repeated
    #[arg(long, value_name = "FILE")]
    pub(crate) seal: Vec<PathBuf>,
    /// The log's name at a collector [default: HOST:FOLDER]
    #[arg(long, value_name = "NAME")]
    origin: Option<String>,
}

impl LogOptions {
    pub(crate) fn open(&self, project: &Project) -> Result<LogSource> {
        let (path, may_be_gone) = (self.path(project)?, !self.seal.is_empty());
        ensure!(
            path.exists() || may_be_gone,
            "there is no audit log at {}; the first `toolstamp call` starts one, or name a folder or evidence file",
            path.display()
        );
        Ok(LogSource { may_be_gone, ..self.open_even_if_gone(project)? })
    }

    pub(crate) fn open_even_if_gone(&self, project: &Project) -> Result<LogSource> {
        let seals = self.seal.iter().map(|seal| files::read_input(seal)).collect::<Result<_>>()?;
        let (path, origin) = (self.path(project)?, self.origin.clone());
        let known_as = known_as(&path, project)?;
        Ok(LogSource { path, known_as, seals, origin, progress: true, may_be_gone: true })
    }

    /// Gives a function that passes on what the log has gained since its last call.
    pub(crate) fn follow(
        &self,
        project: &Project,
    ) -> Result<impl FnMut(Sink<'_>) -> Result<()> + use<>> {
        let path = self.path(project)?;
        ensure!(!path.is_file(), "{} does not grow; only a folder can be followed", path.display());
        let mut folder = Folder::new(&path);
        Ok(move |each: Sink<'_>| folder.read_new(&ProgressBar::hidden(), each))
    }

    /// The project's `.toolstamp/audit` means its log, also while git has taken the link away.
    fn path(&self, project: &Project) -> Result<PathBuf> {
        let is_own = |log: &Path| {
            let holder = log.parent().and_then(|holder| holder.canonicalize().ok());
            log.ends_with("audit")
                && holder.is_some()
                && holder == project.dir().canonicalize().ok()
        };
        match &self.log {
            Some(log) if log.exists() || !is_own(log) => Ok(log.clone()),
            _ => project.audit_dir(),
        }
    }
}

/// A log in git's folder goes by its path in `.toolstamp/`, as it did before it was moved there.
fn known_as(log: &Path, project: &Project) -> Result<PathBuf> {
    let real = log.canonicalize().or_else(|_| std::path::absolute(log))?;
    let is_own = project.state_option()?.is_none()
        && project.dir().is_dir()
        && project.state_dir().is_ok_and(|state| state.join("audit") == real);
    Ok(if is_own { project.dir().canonicalize()?.join("audit") } else { real })
}

impl LogSource {
    /// Gives the whole log to an audit, and each record to `each`.
    pub(crate) fn audit(
        &self,
        mut audit: Audit,
        mut each: impl FnMut(&Audit, PlacedRecord) -> Result<()>,
    ) -> Result<Audit> {
        self.read_some(&mut |part: Part<'_>| {
            audit.add(part).map_or(Ok(()), |entry| each(&audit, entry))
        })?;
        Ok(audit)
    }

    /// Gives the whole log to an audit, using every core.
    pub(crate) fn check(&self, audit: Audit) -> Result<Audit> {
        parallel::feed(audit, |each| self.read_some(each))
    }

    /// The calls that match, oldest first, and whether the log is intact.
    pub(crate) fn calls(&self, filter: &Filter) -> Result<(Vec<LoggedCall>, Report)> {
        let mut calls = Calls::default();
        let audit = self.audit(filter.audit(), |_, entry| {
            filter.keep(entry, &mut calls);
            Ok(())
        })?;
        let (mut calls, report) = (calls.into_sorted(), audit.report(&[], &[]));
        // A label or a budget that a record leaves out shows only once every chain has been read.
        for found in report.problems.iter().filter(|one| one.code == ProblemCode::ReplayDisagrees) {
            let is_it = |call: &&mut LoggedCall| {
                found.line == Some(call.line) && found.chain.as_ref() == Some(&call.chain)
            };
            if let Some(call) = calls.iter_mut().find(is_it) {
                call.replay = Some(Agreement::Disagrees);
            }
        }
        calls.retain(|call| filter.matches(call));
        Ok((calls, report))
    }

    /// What the log is called at a collector.
    pub(crate) fn origin(&self) -> Result<String> {
        let usual = || format!("{}:{}", super::otlp::host_name(), self.known_as.display());
        Ok(self.origin.clone().unwrap_or_else(usual))
    }

    /// How far a collector's file has each chain of this log.
    pub(crate) fn heads_in(&self, file: &Path) -> Result<Vec<CopiedHead>> {
        let source = open_file(file, &ProgressBar::hidden())?;
        let copy = Collected::read(source, Some(&self.origin()?));
        Ok(copy.with_context(|| file.display().to_string())?.heads())
    }

    fn read_some(&self, each: Sink<'_>) -> Result<()> {
        let mut is_empty = true;
        self.read(|part| {
            is_empty = false;
            each(part)
        })?;
        ensure!(
            !is_empty || self.may_be_gone,
            "{} holds no chain (*.jsonl); name the audit folder",
            self.path.display()
        );
        Ok(())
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
        let mut source = open_file(&self.path, &bar)?;
        let name = || self.path.display().to_string();
        if Collected::recognizes(source.fill_buf().with_context(name)?) {
            let copy = Collected::read(source, self.origin.as_deref()).with_context(name)?;
            return copy.pass_on(&mut each);
        }
        read_evidence(&self.path, source, &mut each).map_err(|error| {
            match error.is::<NotEvidence>() {
                true => error.context(name()),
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

fn open_file(path: &Path, bar: &ProgressBar) -> Result<BufReader<Box<dyn Read>>> {
    let file = File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
    bar.set_length(file.metadata()?.len());
    let file = bar.wrap_read(file);
    let source: Box<dyn Read> =
        if is_gzip_name(path) { Box::new(MultiGzDecoder::new(file)) } else { Box::new(file) };
    Ok(BufReader::new(source))
}

fn read_evidence(path: &Path, source: impl Read, each: Sink<'_>) -> Result<()> {
    let mut reader = EvidenceReader::default();
    in_chunks(path, source, |chunk| reader.feed(chunk, &mut *each))?;
    reader.finish(each)
}
