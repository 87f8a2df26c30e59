//! Reads a transcript for the calls that were made, and for the session that a fork was made from.
//! A fork keeps what the model has read, so it must
//! keep the labels and budgets too.

use std::{
    io::{BufRead, BufReader, Read},
    path::{Path, PathBuf},
};

use serde::Deserialize;
use serde_json::{Map, Value};
use walkdir::WalkDir;

use super::Client;
use crate::store::files;

/// The model's first answer lies well within this much of a transcript.
const MAX_BYTES: u64 = 64 << 20;
const MAX_FORKS: usize = 100;

#[derive(Deserialize)]
struct Row {
    /// Claude Code: the session in which the model gave this answer. A fork copies it.
    #[serde(rename = "requestSessionId")]
    answered_in: Option<String>,
    /// Codex: the first row describes the session.
    payload: Option<Payload>,
}

#[derive(Deserialize)]
struct Payload {
    forked_from_id: Option<String>,
}

/// The first session of this one's line of forks, which may be itself. `None` if the transcript
/// does not say yet.
pub(crate) fn origin(client: Client, session: &str, transcript: &Path) -> Option<String> {
    let (mut session, mut transcript) = (session.to_owned(), transcript.to_owned());
    for step in 0..MAX_FORKS {
        match parent(client, &session, &transcript) {
            None if step == 0 => return None,
            Some(parent) if parent != session => session = parent,
            _ => break,
        }
        let Some(earlier) = find(client, &session, &transcript) else { break };
        transcript = earlier;
    }
    Some(session)
}

/// Each tool that Claude Code's model has called, with its input.
pub(crate) fn calls(
    transcript: &Path,
) -> Option<impl Iterator<Item = (String, Map<String, Value>)> + use<>> {
    let (file, _) = files::open_regular(transcript).ok()?;
    let lines = BufReader::new(file).lines().map_while(Result::ok);
    let rows = lines.filter(|line| line.contains("\"tool_use\""));
    let blocks = rows.filter_map(|line| {
        serde_json::from_str::<Value>(&line).ok()?.pointer("/message/content")?.as_array().cloned()
    });
    Some(blocks.flatten().filter_map(|block| {
        Some((block.get("name")?.as_str()?.into(), block.get("input")?.as_object()?.clone()))
    }))
}

fn parent(client: Client, session: &str, transcript: &Path) -> Option<String> {
    let (file, _) = files::open_regular(transcript).ok()?;
    let lines = BufReader::new(file.take(MAX_BYTES)).lines().map_while(Result::ok);
    let mut rows = lines.filter_map(|line| serde_json::from_str::<Row>(&line).ok());
    match client {
        Client::Claude => rows.find_map(|row| row.answered_in),
        Client::Codex => Some(rows.next()?.payload?.forked_from_id.unwrap_or(session.into())),
        // It resumes a session under its id, and has no fork.
        Client::Gemini => Some(session.into()),
    }
}

/// Claude Code keeps a project's transcripts in one folder, and Codex by year, month and day.
fn find(client: Client, session: &str, beside: &Path) -> Option<PathBuf> {
    let depth = if client == Client::Codex { 4 } else { 1 };
    let all = WalkDir::new(beside.ancestors().nth(depth)?).max_depth(depth).into_iter().flatten();
    let ending = format!("{session}.jsonl");
    all.map(walkdir::DirEntry::into_path).find(|path| files::name(path).ends_with(&ending))
}
