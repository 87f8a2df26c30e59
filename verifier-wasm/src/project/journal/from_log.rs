//! What the audit log says of the history. The log is the truth, and the journal a quick way to it.

use std::io::{self, Read};

use flate2::read::MultiGzDecoder;
use memchr::memmem;

use super::unrefunded::Unrefunded;
use crate::{
    audit::{ARCHIVE_SUFFIX, ChainEnd, Line, Lines, archived_chain, is_chain_name},
    base::Digest,
    documents::{
        history::Ledgers,
        record::{DecisionRecord, MAX_LINE, Record},
    },
    project::{Stat, Store, store::entries},
};

/// Far more than there are writers at once, so the latest call is in one of them.
const NEWEST_CHAINS: usize = 64;
const CHUNK: usize = 1 << 20;

/// The turn that the journal must have reached, by the last decision of each recent chain.
pub(super) fn latest_turn(store: &dyn Store, folder: &str) -> Result<u64, String> {
    let mut chains = chains(store, folder)?;
    chains.sort_by_key(|(_, stat)| std::cmp::Reverse(stat.changed_ns));
    let mut latest = 0;
    for (name, stat) in chains.iter().take(NEWEST_CHAINS) {
        let path = format!("{folder}/{name}");
        if archived_chain(name).is_some() {
            let start =
                store.read(&path, 0, ChainEnd::WITHIN).map_err(|fault| fault.at("read", &path))?;
            latest = latest.max(ChainEnd::of_archive(&start).unwrap_or_default().turn);
            continue;
        }
        for window in [4 << 10, 256 << 10, MAX_LINE] {
            let start = stat.size.saturating_sub(window as u64);
            let tail = store.read(&path, start, window).map_err(|fault| fault.at("read", &path))?;
            let last = tail.rsplit(|&byte| byte == b'\n').find_map(decision);
            latest = latest.max(last.as_deref().map_or(0, DecisionRecord::turn_after));
            if last.is_some() || start == 0 {
                break;
            }
        }
    }
    Ok(latest)
}

/// Every ledger, and the latest turn. A chain that was edited may have lost a label, so it fails.
pub(super) fn ledgers(store: &dyn Store, folder: &str) -> Result<(Ledgers, u64), String> {
    let (mut ledgers, mut turn) = (Ledgers::default(), 0);
    for (name, _) in chains(store, folder)? {
        let path = format!("{folder}/{name}");
        let (mut number, archived) = (0, archived_chain(&name));
        let mut link = r#""prev":null"#.to_owned();
        let mut waiting = Unrefunded::default();
        let mut enter = |call: &DecisionRecord| {
            ledgers.enter(call, &super::place(archived.unwrap_or(&name), call.seq));
        };
        let take = |line: Line<'_>| {
            number += 1;
            let text = match line {
                Line::Whole(text)
                    if memmem::find(text, link.as_bytes()).is_some() && text.ends_with(b"}") =>
                {
                    text
                }
                _ => {
                    return Err(format!(
                        "the log that they must be read from is damaged at line {number} of {path}; restore that chain, or move it out of the folder to forget its calls"
                    ));
                }
            };
            link = format!(r#""prev":"{}""#, Digest::of_bytes(text));
            if let Some(call) = memmem::find(text, br#""turn":"#).and_then(|_| decision(text)) {
                turn = turn.max(call.turn_after());
                match call.budgets.is_empty() {
                    true => enter(&call),
                    false => waiting.decision(call, &mut enter),
                }
            } else if let Some(mut call) = waiting.refund(text) {
                call.budgets.clear();
                enter(&call);
            }
            Ok(())
        };
        read_lines(store, &path, take)?;
        waiting.finish(&mut enter);
    }
    Ok((ledgers, turn))
}

/// Every allowed call that can be read, and whose budgets were not given back.
pub(super) fn decisions(
    store: &dyn Store,
    folder: &str,
    each: &mut dyn FnMut(&DecisionRecord),
) -> Result<(), String> {
    chains(store, folder)?.into_iter().try_for_each(|(name, _)| {
        let mut waiting = Unrefunded::default();
        read_lines(store, &format!("{folder}/{name}"), |line| {
            let text = Some(line.text()).filter(|text| text.starts_with(br#"{"agent""#));
            match text.and_then(decision) {
                Some(call) => waiting.decision(call, each),
                None => drop(waiting.refund(line.text())),
            }
            Ok(())
        })?;
        waiting.finish(each);
        Ok(())
    })
}

fn read_lines(
    store: &dyn Store,
    path: &str,
    mut take: impl FnMut(Line<'_>) -> Result<(), String>,
) -> Result<(), String> {
    let (file, mut lines) = (Stream { store, path, offset: 0 }, Lines::default());
    let mut source: Box<dyn Read + '_> = match path.ends_with(ARCHIVE_SUFFIX) {
        true => Box::new(MultiGzDecoder::new(file)),
        false => Box::new(file),
    };
    let mut chunk = vec![0; CHUNK];
    loop {
        let length =
            source.read(&mut chunk).map_err(|error| format!("cannot read {path}: {error}"))?;
        let Some(read @ [_, ..]) = chunk.get(..length) else { return Ok(()) };
        lines.feed(read, &mut take)?;
    }
}

fn chains(store: &dyn Store, folder: &str) -> Result<Vec<(String, Stat)>, String> {
    let holds_chain = |name: &str| is_chain_name(name) || archived_chain(name).is_some();
    let names = entries(store, folder)?.into_iter().filter(|entry| holds_chain(&entry.name));
    let found = names.map(|entry| {
        let path = format!("{folder}/{}", entry.name);
        store.stat(&path).map(|stat| (entry.name, stat)).map_err(|fault| fault.at("read", &path))
    });
    found.collect()
}

fn decision(line: &[u8]) -> Option<Box<DecisionRecord>> {
    match serde_json::from_slice(line).ok()? {
        Record::Decision(call) => Some(call),
        _ => None,
    }
}

/// A file of the store, read from its start.
struct Stream<'a> {
    store: &'a dyn Store,
    path: &'a str,
    offset: u64,
}

impl Read for Stream<'_> {
    fn read(&mut self, room: &mut [u8]) -> io::Result<usize> {
        let bytes =
            self.store.read(self.path, self.offset, room.len()).map_err(io::Error::other)?;
        self.offset += bytes.len() as u64;
        bytes.as_slice().read(room)
    }
}
