//! TOML, as Codex reads it.

use anyhow::{Context, Result, anyhow};
use serde_json::Value;
use toml_edit::{DocumentMut, Item, Table};

use super::Edit;

pub(super) fn read(text: &str) -> Result<Value> {
    // The parser's own message repeats the line, which may hold a secret.
    toml_edit::de::from_str(text).map_err(|error| {
        let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
        anyhow!("{} on line {}", error.message().trim(), before.split('\n').count())
    })
}

pub(super) fn edit(text: &str, table: &[String], edits: &[Edit<'_>]) -> Result<String> {
    let mut document: DocumentMut = text.parse().ok().context("it is not TOML")?;
    let mut servers = document.as_item_mut();
    for step in table {
        let holder = servers.as_table_like_mut().context("it has no table of servers")?;
        let mut implicit = Table::new();
        implicit.set_implicit(true);
        servers = holder.entry(step).or_insert(Item::Table(implicit));
    }
    let servers = servers.as_table_like_mut().context("it has no table of servers")?;
    // What stands above a table's heading belongs to that table, and may speak of the whole file.
    let mut comments = String::new();
    let mut position = None;
    for (name, _) in edits {
        if let Some(Item::Table(old)) = servers.remove(name) {
            let above = old.decor().prefix().and_then(|text| text.as_str()).unwrap_or_default();
            comments += if above.trim().is_empty() && !comments.is_empty() { "" } else { above };
            position = position.or(old.position());
        }
    }
    for (name, value) in edits.iter().filter_map(|(name, value)| Some((name, (*value)?))) {
        if let Some(truth) = value.as_bool() {
            servers.insert(name, toml_edit::value(truth));
            continue;
        }
        let mut new = toml_edit::ser::to_document(value)?.into_table();
        new.set_implicit(false);
        new.set_position(position);
        if !comments.is_empty() {
            new.decor_mut().set_prefix(std::mem::take(&mut comments));
        }
        servers.insert(name, Item::Table(new));
    }
    // The library writes line feeds, whatever it read.
    let written = document.to_string().replace("\r\n", "\n");
    Ok(if text.contains("\r\n") { written.replace('\n', "\r\n") } else { written })
}
