use std::{
    io::{BufWriter, Write},
    thread,
    time::Duration,
};

use anyhow::Result;
use toolstamp_verifier::audit::{Audit, Calls, Part};

use crate::{
    audit::{self, Filter, LogOptions, Table},
    commands::ExitStatus,
    store::project::Project,
    terminal,
};

const FOLLOW_INTERVAL: Duration = Duration::from_millis(200);

/// Show the recorded calls, oldest first
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  toolstamp audit show --decision deny --since 2h
  toolstamp audit show --agent dev --follow --json")]
pub(super) struct Show {
    #[command(flatten)]
    log: LogOptions,
    /// Print each decision as one line of JSON, with its place and its outcome
    #[arg(long)]
    json: bool,
    /// Go on showing calls as they are decided
    #[arg(long, short)]
    follow: bool,
    #[command(flatten)]
    filter: Filter,
}

impl Show {
    pub(super) fn run(self, project: &Project) -> Result<ExitStatus> {
        let mut table = Table::default();
        if self.follow {
            let (mut read_new, mut audit) = (self.log.follow(project)?, Audit::new());
            loop {
                let mut calls = Calls::default();
                read_new(&mut |part: Part<'_>| {
                    audit.add(part).into_iter().for_each(|new| self.filter.keep(new, &mut calls));
                    Ok(())
                })?;
                self.print(calls, &mut table)?;
                thread::sleep(FOLLOW_INTERVAL);
            }
        }
        let (calls, report) = self.log.open(project)?.calls(&self.filter)?;
        if self.print(calls, &mut table)? == 0 {
            terminal::message("No recorded call matches.");
        }
        Ok(ExitStatus::refused_if(audit::warn_if_broken(&report)))
    }

    fn print(&self, calls: Calls, table: &mut Table) -> Result<usize> {
        let (calls, mut output) = (calls.into_sorted(), BufWriter::new(anstream::stdout()));
        if self.json {
            for call in &calls {
                writeln!(output, "{}", terminal::json_line(call)?)?;
            }
        } else {
            table.write(&calls, &mut output)?;
        }
        output.flush()?;
        Ok(calls.len())
    }
}
