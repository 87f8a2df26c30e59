//! The questions at a terminal. Each answer is the flag of the same name.

use std::ops::ControlFlow;

use anyhow::{Context, Error, Result, bail};
use toolstamp_verifier::{review::Selector, text::visible};

use super::session::{Order, Session};
use crate::{
    review::{
        adjust::{SCOPE_ENTRIES, TOOL_SETTINGS},
        documents::{Document, Group},
    },
    terminal::{self, counted},
};

enum Answer {
    Orders(Vec<Order>),
    Show,
    Help,
    Skip,
    Quit,
}

/// Asks until the group is settled or skipped.
pub(super) fn ask(session: &mut Session<'_>, index: usize) -> Result<ControlFlow<()>> {
    while let Some(group) = session.group(index) {
        let count = group.pending().filter(|document| document.fault.is_none()).count();
        if count == 0 {
            break;
        }
        let is_of_tools = group.documents.iter().any(Document::is_tool);
        let (noun, edits) = match is_of_tools {
            true => ("tool", "drop TOOLS, set TOOLS NAME=VALUE"),
            false => ("document", "allow KIND=VALUE, deny KIND=VALUE"),
        };
        let (name, count) = (visible(&group.name), counted(count, noun));
        let question = format!("{name}: sign {count}? [y]es, [s]kip, [q]uit, {edits}, [?]\n> ");
        let Some(line) = terminal::ask(&question)? else { return Ok(ControlFlow::Break(())) };
        match read(&line, group) {
            Ok(Answer::Skip) => break,
            Ok(Answer::Quit) => return Ok(ControlFlow::Break(())),
            Ok(Answer::Help) => help(),
            Ok(Answer::Show) => session.show(index, None)?,
            Ok(Answer::Orders(orders)) => carry_out(session, index, &orders)?,
            Err(slip) => terminal::error(slip),
        }
    }
    Ok(ControlFlow::Continue(()))
}

fn carry_out(session: &mut Session<'_>, index: usize, orders: &[Order]) -> Result<()> {
    for order in orders {
        match (session.carry_out(order, Some(index)), order) {
            (done, Order::Accept(_) | Order::Drop(_)) => done?,
            (Ok(()), _) => session.show(index, None)?,
            (Err(slip), _) => terminal::error(slip),
        }
    }
    Ok(())
}

fn read(line: &str, group: &Group) -> Result<Answer> {
    let words = shlex::split(line).context("a quote is not closed")?;
    let words: Vec<_> = words.iter().map(String::as_str).collect();
    let each = |names: &[&str], order: fn(Selector) -> Order| -> Result<Vec<_>> {
        names.iter().map(|name| selector(name, group).map(order)).collect()
    };
    let setting = |text: &str| text.parse().map_err(Error::msg);
    Ok(Answer::Orders(match words.as_slice() {
        ["y" | "Y" | "yes" | "accept"] => each(&["*"], Order::Accept)?,
        ["accept", names @ ..] => each(names, Order::Accept)?,
        ["drop"] => bail!("name the tools to drop, or say `drop *` for all of these"),
        ["drop", names @ ..] => each(names, Order::Drop)?,
        ["set", name, text] => vec![Order::Set(selector(name, group)?, setting(text)?)],
        ["allow", text] => vec![Order::Allow(setting(text)?)],
        ["deny", text] => vec![Order::Deny(setting(text)?)],
        ["show"] => return Ok(Answer::Show),
        ["s" | "skip" | "n" | "no"] => return Ok(Answer::Skip),
        ["q" | "quit"] => return Ok(Answer::Quit),
        _ => return Ok(Answer::Help),
    }))
}

/// A tool may be named without its server.
fn selector(text: &str, group: &Group) -> Result<Selector> {
    for spelling in [format!("{}__{text}", group.name), text.into()] {
        let selector = spelling.parse().map_err(Error::msg)?;
        if group.documents.iter().any(|document| document.is_covered_by(&selector)) {
            return Ok(selector);
        }
    }
    bail!("nothing here is called {text}")
}

fn help() {
    terminal::message(format_args!(
        "  yes                    sign all that is shown
  accept TOOLS           sign only these
  drop TOOLS             delete these, and never draft them again
  set TOOLS NAME=VALUE   {TOOL_SETTINGS}
  allow or deny KIND=VALUE   in the scope: {SCOPE_ENTRIES}
  show, skip, quit       what is not signed stays refused
TOOLS is a name or a pattern with *, and may end in a tier: write_file, 'read*', *:critical"
    ));
}
