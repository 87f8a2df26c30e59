//! Keeps the memory of earlier catalogs from one process to the next.
//!
//! It is in two places, and the later account wins: the state's `history/catalogs`, which is only
//! appended to, and the log, whose every decision names the memory that it was made with.

use std::collections::BTreeSet;

use memchr::memmem;

use crate::{
    audit::{ChainEnd, archived_chain, is_chain_name},
    base::Digest,
    documents::record::{DecisionRecord, MAX_LINE},
    project::{
        Layout, Stat, Store, StoreError,
        store::{entries, read_document},
    },
};

pub(crate) const FILE: &str = "history/catalogs";
/// Each line holds all that its writer knew. A few more cover writers who raced.
const LINES_READ: usize = 16;
/// Far more than there are writers at once, so the latest call is in one of them.
const CHAINS_READ: usize = 64;

/// Every account that is at hand. Without the file, a log that lacks its account is an error.
pub(crate) fn recall(store: &dyn Store, layout: &Layout) -> Result<Vec<Vec<u8>>, String> {
    let mut accounts = saved(store, layout)?;
    let (folder, has_file) = (layout.state_path("audit"), !accounts.is_empty());
    for digest in logged(store, &folder, has_file)? {
        let path = format!("{folder}/documents/{}.json", digest.hex());
        match read_document(store, &path).ok().filter(|bytes| Digest::of_bytes(bytes) == digest) {
            Some(account) => accounts.push(account),
            None if has_file => {}
            None => {
                return Err(format!(
                    "the log shows that earlier catalogs were used, and {path}, which says which, is missing or altered; restore it, or move the log's chains out of the folder to forget them"
                ));
            }
        }
    }
    accounts.sort();
    accounts.dedup();
    Ok(accounts)
}

/// Adds an account to the file, unless it is there.
pub(crate) fn save(store: &dyn Store, layout: &Layout, account: &[u8]) -> Result<(), StoreError> {
    if saved(store, layout).is_ok_and(|known| known.iter().any(|line| line == account)) {
        return Ok(());
    }
    // A line break first parts it from a line that a crash left torn.
    store.append_to(&layout.state_path(FILE), &[b"\n", account, b"\n"].concat())
}

fn saved(store: &dyn Store, layout: &Layout) -> Result<Vec<Vec<u8>>, String> {
    let path = layout.state_path(FILE);
    let size = match store.stat(&path) {
        Err(StoreError::Absent) => return Ok(Vec::new()),
        found => found.map_err(|fault| fault.at("read", &path))?.size,
    };
    let is_whole = |line: &&[u8]| {
        line.starts_with(b"{") && serde_json::from_slice::<serde::de::IgnoredAny>(line).is_ok()
    };
    let mut lines = Vec::new();
    for window in [256 << 10, MAX_LINE] {
        let start = size.saturating_sub(window as u64);
        let tail = store.read(&path, start, window).map_err(|fault| fault.at("read", &path))?;
        let whole = tail.rsplit(|&byte| byte == b'\n').filter(is_whole);
        lines = whole.take(LINES_READ).map(<[u8]>::to_vec).collect();
        if !lines.is_empty() || start == 0 {
            break;
        }
    }
    Ok(lines)
}

/// The last memory that each recent chain names. With the file at hand, only a chain's end is read.
fn logged(store: &dyn Store, folder: &str, has_file: bool) -> Result<BTreeSet<Digest>, String> {
    let decision = |line: &[u8]| serde_json::from_slice::<DecisionRecord>(line).ok();
    let names_memory = |line: &[u8]| {
        memmem::find(line, br#""memory":"#).and_then(|_| Some(decision(line)?.catalog?.memory))
    };
    let mut found = BTreeSet::new();
    for (path, stat) in newest_chains(store, folder)? {
        if path.rsplit('/').next().and_then(archived_chain).is_some() {
            let start =
                store.read(&path, 0, ChainEnd::WITHIN).map_err(|fault| fault.at("read", &path))?;
            found.extend(ChainEnd::of_archive(&start).and_then(|end| end.catalogs));
            continue;
        }
        for window in [8 << 10, 256 << 10, MAX_LINE] {
            let start = stat.size.saturating_sub(window as u64);
            let tail = store.read(&path, start, window).map_err(|fault| fault.at("read", &path))?;
            let lines = || tail.rsplit(|&byte| byte == b'\n');
            let last = lines().find_map(names_memory);
            found.extend(last);
            if last.is_some() || start == 0 || (has_file && lines().find_map(decision).is_some()) {
                break;
            }
        }
    }
    Ok(found)
}

fn newest_chains(store: &dyn Store, folder: &str) -> Result<Vec<(String, Stat)>, String> {
    let mut chains = Vec::new();
    let holds_chain = |name: &str| is_chain_name(name) || archived_chain(name).is_some();
    for entry in entries(store, folder)?.iter().filter(|entry| holds_chain(&entry.name)) {
        let path = format!("{folder}/{}", entry.name);
        let stat = store.stat(&path).map_err(|fault| fault.at("read", &path))?;
        chains.push((path, stat));
    }
    chains.sort_by_key(|(_, stat)| std::cmp::Reverse(stat.changed_ns));
    chains.truncate(CHAINS_READ);
    Ok(chains)
}
