use std::{
    io::{self, BufWriter, Write},
    path::PathBuf,
};

use anyhow::{Result, ensure};
use toolstamp_verifier::audit::{Audit, EvidenceReader, EvidenceWriter, Part, Report};

use crate::{
    audit::{self, Filter, LogOptions, LogSource},
    commands::ExitStatus,
    store::{files, project::Project},
};

/// Write the log as one evidence file for an auditor, or as CSV
///
/// An evidence file holds the chains, the documents, the seals and the public keys. The other
/// audit commands and the viewer open it like a folder.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  toolstamp audit export --seal seal.json --out evidence.jsonl
  toolstamp audit export --format csv --decision deny --out denied.csv")]
pub(super) struct Export {
    #[command(flatten)]
    log: LogOptions,
    /// The file to write [default: standard output]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// [default: csv if --out ends in .csv, else evidence]
    #[arg(long)]
    format: Option<Format>,
    #[command(flatten)]
    filter: Filter,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    Evidence,
    Csv,
}

impl Export {
    pub(super) fn run(self, project: &Project) -> Result<ExitStatus> {
        let extension = self.out.as_ref().and_then(|out| out.extension());
        let named_csv = extension.is_some_and(|extension| extension.eq_ignore_ascii_case("csv"));
        let is_csv = self.format.map_or(named_csv, |format| format == Format::Csv);
        ensure!(
            is_csv || self.filter.is_empty(),
            "evidence is the whole log; filters need --format csv"
        );
        let log = self.log.open(project)?;
        let write = |output: &mut dyn Write| {
            let mut output = BufWriter::new(output);
            let report = if is_csv {
                let (calls, report) = log.calls(&self.filter)?;
                audit::write_csv(&calls.into_sorted(), &mut output).map(|()| report)?
            } else {
                write_evidence(&log, project, &mut output)?
            };
            output.flush()?;
            Ok(report)
        };
        let report = match &self.out {
            Some(out) => {
                let folder = std::path::absolute(out)?.parent().and_then(|p| p.canonicalize().ok());
                ensure!(
                    folder.is_none() || folder != log.path.canonicalize().ok(),
                    "the file would be taken for part of the log; write it to another folder"
                );
                match is_csv {
                    true => files::ensure_replaceable(out, "exported table", audit::is_csv),
                    false => {
                        files::ensure_replaceable(out, "evidence file", EvidenceReader::recognizes)
                    }
                }?;
                files::replace(out, 0o666, write)?
            }
            None => write(&mut io::stdout().lock())?,
        };
        Ok(ExitStatus::refused_if(audit::warn_if_broken(&report)))
    }
}

fn write_evidence(log: &LogSource, project: &Project, output: impl Write) -> Result<Report> {
    let (mut writer, mut audit) = (EvidenceWriter::new(output)?, Audit::new());
    let keys = audit::keys(&project.trust_dir())?;
    for key in &keys {
        writer.write(Part::Key(key.to_pem().as_bytes()))?;
    }
    log.read(|part| {
        audit.add(part);
        Ok(writer.write(part)?)
    })?;
    writer.finish()?;
    Ok(audit.report(&keys, &[]))
}
