//! Results go to standard output and messages to standard error. Colour is dropped for a pipe or
//! under `NO_COLOR`. Pass text from files and arguments through `text::visible` before it gets here.

use std::{
    fmt::Display,
    io::{self, Write},
};

use anstyle::{AnsiColor, Style};
use serde::Serialize;
use toolstamp_verifier::text::visible;

pub(crate) const GOOD: Style = AnsiColor::Green.on_default().bold();
pub(crate) const BAD: Style = AnsiColor::Red.on_default().bold();
pub(crate) const CAUTION: Style = AnsiColor::Yellow.on_default().bold();
pub(crate) const FAINT: Style = Style::new().dimmed();

/// The text in a style.
pub(crate) fn paint(style: Style, text: impl Display) -> String {
    format!("{style}{text}{style:#}")
}

/// Prints one line of a result.
pub(crate) fn result(line: impl Display) -> io::Result<()> {
    writeln!(anstream::stdout(), "{line}")
}

/// Prints one line of `--json` output.
pub(crate) fn json(value: &impl Serialize) -> io::Result<()> {
    writeln!(io::stdout(), "{}", serde_json::to_string(value)?)
}

/// Prints a message. A closed standard error is no reason to stop.
pub(crate) fn message(line: impl Display) {
    let _ = writeln!(anstream::stderr(), "{line}");
}

/// Prints a warning, with invisible characters made visible.
pub(crate) fn warning(text: impl Display) {
    labelled(CAUTION, "warning:", text);
}

/// Prints an error and its causes, with invisible characters made visible.
pub(crate) fn error(text: impl Display) {
    labelled(BAD, "error:", text);
}

fn labelled(style: Style, label: &str, text: impl Display) {
    message(format_args!("{} {}", paint(style, label), visible(&format!("{text:#}"))));
}
