//! Finds skills and instruction files, and shows what changed in them, line by line.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
    time::Duration,
};

use anstyle::{AnsiColor, Style};
use anyhow::Result;
use similar::{ChangeTag, TextDiff};
use toolstamp_verifier::{
    Digest, documents::instructions::Instructions, json, project::read_instructions, text::visible,
};

use crate::{
    store::{Disk, files, git, project::Project},
    terminal::{self, CAUTION, FAINT, counted, paint},
};

/// After this, a diff is still right but no longer the shortest.
const PATIENCE: Duration = Duration::from_secs(2);

/// Where coding agents look. Each is pinned even if it is absent, so that nothing can be put there.
pub(crate) const USUAL: [&str; 15] = [
    "AGENTS.md",
    "AGENTS.override.md",
    "CLAUDE.md",
    "GEMINI.md",
    ".agents/skills",
    ".claude/CLAUDE.md",
    ".claude/agents",
    ".claude/commands",
    ".claude/rules",
    ".claude/skills",
    ".codex/skills",
    ".cursor/rules",
    ".gemini/commands",
    ".gemini/skills",
    ".github/copilot-instructions.md",
];

/// Files by path.
type Texts = BTreeMap<String, Vec<u8>>;

pub(crate) fn read(project: &Project, paths: &[String]) -> Result<Texts> {
    read_instructions(&Disk::new(|| false), &project.layout()?, paths).map_err(anyhow::Error::msg)
}

/// The instruction files and skill folders that git knows of, at any depth.
pub(crate) fn nested(root: &Path) -> Vec<String> {
    let listed =
        git::output(root, &["ls-files", "-z", "--cached", "--others", "--exclude-standard"]);
    let place = |path: &str| match path.rsplit_once('/')? {
        (folder, "SKILL.md") => Some(folder.to_owned()),
        (_, name) => USUAL.contains(&name).then(|| path.to_owned()),
    };
    let listed = listed.unwrap_or_default();
    let listed = String::from_utf8_lossy(&listed);
    listed.split('\0').filter(|path| !path.starts_with(".toolstamp/")).filter_map(place).collect()
}

/// Those of them that have appeared where nothing is pinned, in a project that pins any.
pub(crate) fn unpinned(project: &Project) -> Result<BTreeSet<String>> {
    let read = files::read_if_present(&project.file("instructions"))?;
    let pins = read.and_then(|bytes| Instructions::parse(&json::read(&bytes).ok()?).ok());
    let (Some(pins), root) = (pins, project.real_root()?) else { return Ok(BTreeSet::new()) };
    let is_pinned = |place: &String| pins.paths.iter().any(|pin| Path::new(place).starts_with(pin));
    Ok(nested(&root)
        .into_iter()
        .filter(|place| !is_pinned(place) && root.join(place).exists())
        .collect())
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
