//! Shows what changed in skills and instruction files, line by line.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use anstyle::{AnsiColor, Style};
use anyhow::Result;
use similar::{ChangeTag, TextDiff};
use toolstamp_verifier::{Digest, project::read_instructions, text::visible};

use crate::{
    store::{Disk, project::Project},
    terminal::{self, CAUTION, FAINT, counted, paint},
};

/// After this, a diff is still right but no longer the shortest.
const PATIENCE: Duration = Duration::from_secs(2);

/// Files by path.
type Texts = BTreeMap<String, Vec<u8>>;

pub(crate) fn read(project: &Project, paths: &[String]) -> Result<Texts> {
    read_instructions(&Disk::new(|| false), &project.layout()?, paths).map_err(anyhow::Error::msg)
}

pub(crate) fn digests(texts: &Texts) -> BTreeMap<String, Digest> {
    texts.iter().map(|(path, text)| (path.clone(), Digest::of_bytes(text))).collect()
}

/// `earlier` gives the text that was pinned. Where it cannot, the whole file is shown.
pub(crate) fn show(
    pinned: &BTreeMap<String, Digest>,
    present: &Texts,
    earlier: impl Fn(Digest) -> Option<Vec<u8>>,
) -> Result<()> {
    for path in pinned.keys().chain(present.keys()).collect::<BTreeSet<_>>() {
        let (then, now) = (pinned.get(path).copied(), present.get(path));
        let how = match (then, now) {
            (Some(then), Some(now)) if then == Digest::of_bytes(now) => continue,
            (Some(_), Some(_)) => "changed",
            (Some(_), None) => "removed",
            (None, _) => "new",
        };
        let label = paint(CAUTION, format_args!("{how:9}"));
        terminal::result(format_args!("{label} {}", visible(path)))?;
        let (old, new) =
            (then.and_then(&earlier).unwrap_or_default(), now.map_or(&[][..], Vec::as_slice));
        if str::from_utf8(new).is_err() && new.contains(&0) && !path.ends_with(".md") {
            terminal::result(format_args!("    {}, not text", counted(new.len(), "byte")))?;
        } else {
            lines(&String::from_utf8_lossy(&old), &String::from_utf8_lossy(new))?;
        }
    }
    Ok(())
}

fn lines(old: &str, new: &str) -> Result<()> {
    let diff = TextDiff::configure().timeout(PATIENCE).diff_lines(old, new);
    for group in diff.grouped_ops(2) {
        let start = group.first().map_or(0, |op| op.new_range().start);
        terminal::result(paint(FAINT, format_args!("    line {}", start + 1)))?;
        for change in group.iter().flat_map(|op| diff.iter_changes(op)) {
            let (sign, style) = match change.tag() {
                ChangeTag::Delete => ('-', AnsiColor::Red.on_default()),
                ChangeTag::Insert => ('+', AnsiColor::Green.on_default()),
                ChangeTag::Equal => (' ', Style::new()),
            };
            let text = change.value().trim_end_matches('\n').replace('\t', "    ");
            terminal::result(paint(style, format_args!("    {sign} {}", visible(&text))))?;
        }
    }
    Ok(())
}
