//! Recorded calls as a table for a terminal, or as CSV for a spreadsheet.

use std::io::{self, Write};

use anyhow::Result;
use toolstamp_verifier::{
    audit::{COLUMNS, LoggedCall},
    text::visible,
};

use crate::terminal;

const HEADINGS: [&str; 5] = ["TIME", "AGENT", "TOOL", "REASON", "OUTCOME"];
/// One long name should not push every row off the screen.
const MAX_WIDTH: usize = 40;

/// Its columns widen to fit, and keep their width from one batch of rows to the next.
#[derive(Default)]
pub(crate) struct Table {
    widths: Option<[usize; 5]>,
}

impl Table {
    pub(crate) fn write(
        &mut self,
        calls: &[LoggedCall],
        output: &mut impl Write,
    ) -> io::Result<()> {
        if calls.is_empty() {
            return Ok(());
        }
        let is_first = self.widths.is_none();
        let widths = self.widths.get_or_insert(HEADINGS.map(str::len));
        for row in calls.iter().map(cells) {
            for (width, cell) in widths.iter_mut().zip(row) {
                *width = cell.chars().count().min(MAX_WIDTH).max(*width);
            }
        }
        let padded = |row: [String; 5]| {
            let mut widths = widths.iter();
            row.map(|cell| format!("{cell:width$}", width = widths.next().copied().unwrap_or(0)))
        };
        if is_first {
            writeln!(output, "{}  TARGETS", padded(HEADINGS.map(Into::into)).join("  "))?;
        }
        for call in calls {
            let [time, agent, tool, reason, outcome] = padded(cells(call));
            let code = call.record.reason;
            let reason = reason.replace(&code.to_string(), &terminal::reason(code));
            let row = [time, agent, tool, reason, outcome, visible(&targets(call)).into()];
            writeln!(output, "{}", row.join("  ").trim_end())?;
        }
        Ok(())
    }
}

fn cells(call: &LoggedCall) -> [String; 5] {
    let record = &call.record;
    let to_the_second = record.time.to_string().chars().take(19).chain(['Z']).collect();
    let outcome = call.outcome.as_ref().map_or("-".into(), |outcome| outcome.status.to_string());
    let (agent, tool) = (visible(&record.agent).into(), visible(&record.tool).into());
    [to_the_second, agent, tool, record.reason.to_string(), outcome]
}

fn targets(call: &LoggedCall) -> String {
    call.summary().targets.join(" ")
}

/// Whether a file starts as [`write_csv`] starts one.
pub(crate) fn is_csv(file: &[u8]) -> bool {
    file.starts_with("\u{feff}\"time\",\"agent\",".as_bytes())
}

pub(crate) fn write_csv(calls: &[LoggedCall], mut output: impl Write) -> Result<()> {
    // Without the mark, Excel reads UTF-8 as its local code page.
    output.write_all("\u{feff}".as_bytes())?;
    let mut writer =
        csv::WriterBuilder::new().quote_style(csv::QuoteStyle::Always).from_writer(output);
    writer.write_record(COLUMNS.split(' '))?;
    for call in calls {
        writer.write_record(call.cells())?;
    }
    Ok(writer.flush()?)
}
