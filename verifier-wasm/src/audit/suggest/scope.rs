//! Narrows a scope's allow entries to the paths, hosts and names that calls reached.

use std::{
    collections::{BTreeMap, BTreeSet},
    iter::successors,
};

use serde::Deserialize;
use serde_json::{Value, json};
use url::Url;

use super::{LoggedCall, Unused, amended, items};
use crate::{
    base::{Invalid, text::quoted},
    documents::{
        Kind,
        manifest::{Access, TargetKind},
        record::{DecisionRecord, Places, Visit},
        scope::{Enforced, Reached, Resolver, Scope, ScopeEntry, is_within},
    },
};

pub(super) struct ScopeUse<'a> {
    document: &'a Value,
    depth: Option<usize>,
    grants: Vec<Grant<'a>>,
    seen: BTreeSet<(String, bool)>,
    /// By spelling.
    paths: BTreeMap<String, (Access, BTreeSet<String>)>,
    /// Hosts and names, by their text.
    others: BTreeMap<String, Value>,
    /// The tools that could touch files which they did not name.
    unnamed_files: BTreeMap<Access, BTreeSet<String>>,
    has_unlisted_hosts: bool,
    has_looked_up: bool,
}

/// An allow entry of the present scope.
struct Grant<'a> {
    written: &'a Value,
    /// A scope of nothing else, which tells what the entry covers as a gate would.
    alone: Scope,
    is_used: bool,
    /// Whether it labels part of a drafted folder, and so must stay.
    labels_a_part: bool,
}

/// Whether a scope covers a past call's targets.
pub(super) fn admits(scope: Option<&Scope>, call: &DecisionRecord) -> bool {
    let code = call.places.as_ref().map(|places| places.code.as_slice()).unwrap_or_default();
    let enforced =
        Enforced { holds_inside: call.checks.confinement == Some(true), code, secrets: &[] };
    scope.map_or(call.targets.is_empty(), |scope| {
        resolving(call, |resolver| scope.judge(&call.targets, enforced, resolver).is_ok())
    })
}

impl<'a> ScopeUse<'a> {
    pub(super) fn of(document: &'a Value, depth: Option<usize>) -> Result<Self, Invalid> {
        Scope::parse(document)?;
        let grants = items(document, "allow").iter().map(|written| {
            let alone = Scope::parse(&json!({"kind": Kind::Scope.as_str(), "allow": [written]}))?;
            Ok(Grant { written, alone, is_used: false, labels_a_part: false })
        });
        let grants = grants.collect::<Result<_, Invalid>>()?;
        let (seen, paths, others, unnamed_files) = Default::default();
        Ok(Self {
            document,
            depth,
            grants,
            seen,
            paths,
            others,
            unnamed_files,
            has_unlisted_hosts: false,
            has_looked_up: false,
        })
    }

    /// `files` is what the tool's process could do to the scope's paths.
    pub(super) fn take(&mut self, call: &LoggedCall, files: Option<Access>) {
        let record = &*call.record;
        let visits = call.outcome.as_ref().map(|ended| ended.hosts.as_slice()).unwrap_or_default();
        // Naming an address that the proxy refused could open it.
        let was_refused = |target: &Reached| {
            let host = address(target).map(|(host, _)| host.replace(['[', ']'], ""));
            visits.iter().any(|visit| !visit.allowed && host.as_ref() == Some(&visit.host))
        };
        for target in record.targets.iter().filter(|target| !was_refused(target)) {
            // A confined program needs the folder: many write a new file and rename it over the old.
            let replaces = files.and(target.access) == Some(Access::Write) && !target.within;
            self.reach(record, target, replaces);
        }
        for visit in visits.iter().filter(|visit| visit.allowed) {
            self.has_looked_up |= visit.host.parse::<std::net::IpAddr>().is_err();
            // No entry covers a host that the manifest's own `run.hosts` gave.
            let is_covered = |one: &Reached| self.grants.iter().any(|g| g.covers(record, one));
            if let Some(target) = readings(visit).into_iter().find(is_covered) {
                self.reach(record, &target, false);
            }
        }
        self.has_unlisted_hosts |= call.outcome.as_ref().is_some_and(|ended| ended.more_hosts);
        let named = record.targets.iter().filter_map(|target| target.access).max();
        if let Some(access) = files.filter(|_| named < files) {
            self.unnamed_files.entry(access).or_default().insert(record.tool.clone());
        }
    }

    fn reach(&mut self, call: &DecisionRecord, target: &Reached, with_folder: bool) {
        if !self.seen.insert((target.to_string(), with_folder)) {
            return;
        }
        let mut covering = Vec::new();
        for grant in &mut self.grants {
            if grant.covers(call, target) {
                grant.is_used = true;
                covering.push(&*grant);
            }
        }
        let Some(first) = covering.first().map(|grant| grant.written) else { return };
        if let Some(access) = target.access {
            let Some((place, spelt)) = folder(call, target, &covering, self.depth, with_folder)
            else {
                return;
            };
            let labels = self.labels(call, &place);
            let drafted = self.paths.entry(spelt).or_insert((access, labels));
            drafted.0 = access.max(drafted.0);
            return;
        }
        let labels = self.labels(call, target);
        let place = match address(target) {
            Some((host, port)) => vec![
                ("host", Some(host.into())),
                ("schemes", first.get("schemes").cloned()),
                ("ports", port.map(|port| json!([port]))),
            ],
            None => vec![("name", Some(json!(target.value)))],
        };
        let entry = entry(place, &labels);
        self.others.insert(entry.to_string(), entry);
    }

    /// The labels that all of a place has. An entry that labels only part of it is kept instead.
    fn labels(&mut self, call: &DecisionRecord, place: &Reached) -> BTreeSet<String> {
        let read = [Reached { access: place.access.map(|_| Access::Read), ..place.clone() }];
        let mut labels = BTreeSet::new();
        for grant in self.grants.iter_mut().filter(|grant| grant.alone.has_labels()) {
            let brought = resolving(call, |resolver| grant.alone.labels(&read, resolver));
            if place.access.is_none() || read.iter().all(|place| grant.covers(call, place)) {
                labels.extend(brought);
            } else {
                grant.labels_a_part |= !brought.is_empty();
            }
        }
        labels
    }

    pub(super) fn into_draft(self, unused: &mut Unused, notes: &mut Vec<String>) -> Value {
        let blind = self.unnamed_files.keys().max().copied();
        let mut allow = Vec::new();
        for Grant { written, is_used, labels_a_part, .. } in &self.grants {
            let access = written.get("access").and_then(|access| Access::deserialize(access).ok());
            let most = blind.max(labels_a_part.then_some(Access::Read));
            let is_range = written.get("cidr").is_some();
            let is_network = is_range || written.get("host").is_some();
            if let Some(access) = access.min(most) {
                allow.push(amended(written, [("access", json!(access))]));
            } else if is_network && self.has_unlisted_hosts {
                notes.push(format!("{written} is kept: a tool reached more hosts than are listed"));
                allow.push((*written).clone());
            } else if is_range && self.has_looked_up {
                notes.push(format!("{written} is kept: the log does not say where names led"));
                allow.push((*written).clone());
            } else if !is_used {
                unused.entries.push((*written).clone());
            }
        }
        for (access, tools) in &self.unnamed_files {
            let tools = tools.iter().map(|tool| quoted(tool)).collect::<Vec<_>>().join(", ");
            notes.push(format!(
                "every path keeps its {access} access: {tools} ran with that access, and named no such path"
            ));
        }
        for (spelt, (access, labels)) in &self.paths {
            let root = Some(".").filter(|_| spelt != "." && !spelt.starts_with('/'));
            let mut above = outwards(spelt).skip(1).chain(root);
            let is_enough = |up: &str| self.paths.get(up).is_some_and(|(most, _)| most >= access);
            if blind < Some(*access) && !above.any(is_enough) {
                let place = vec![("path", Some(json!(spelt))), ("access", Some(json!(access)))];
                allow.push(entry(place, labels));
            }
        }
        allow.extend(self.others.into_values());
        amended(self.document, [("allow", allow.into())])
    }
}

impl Grant<'_> {
    fn covers(&self, call: &DecisionRecord, target: &Reached) -> bool {
        let place = [Reached { within: true, via: Vec::new(), ..target.clone() }];
        let enforced = Enforced { holds_inside: true, ..Enforced::default() };
        resolving(call, |resolver| self.alone.judge(&place, enforced, resolver).is_ok())
    }
}

/// Resolves paths as the call's host did.
fn resolving<T>(call: &DecisionRecord, work: impl FnOnce(&mut Resolver<'_>) -> T) -> T {
    let nowhere = Places::default();
    let places = call.places.as_ref().unwrap_or(&nowhere);
    let read_link = |path: &str| Ok(places.links.get(path).cloned());
    work(&mut Resolver::new(&places.root, &places.protected, &read_link))
}

/// The place to grant for a path, and its spelling. It never lies outside an entry that covers it.
fn folder(
    call: &DecisionRecord,
    target: &Reached,
    covering: &[&Grant<'_>],
    depth: Option<usize>,
    with_folder: bool,
) -> Option<(Reached, String)> {
    let (path, root) = (target.value.as_deref()?, call.places.as_ref()?.root.as_str());
    let steps = |path: &str| path.matches('/').count();
    let depth = depth.filter(|_| is_within(path, root));
    let deepest = depth.map_or(usize::MAX, |depth| depth.saturating_add(steps(root)));
    let deepest = deepest.min(steps(path).saturating_sub(with_folder.into()));
    let mut found = None;
    for path in outwards(path) {
        let place = Reached { value: Some(path.into()), ..target.clone() };
        if !covering.iter().all(|grant| grant.covers(call, &place)) {
            break;
        }
        let Some(spelt) = spelling(path, root) else { continue };
        found = Some((place, spelt));
        if steps(path) <= deepest {
            break;
        }
    }
    found
}

/// A path, and then each folder above it.
fn outwards(path: &str) -> impl Iterator<Item = &str> {
    successors(Some(path), |path| Some(path.rsplit_once('/')?.0).filter(|up| !up.is_empty()))
}

/// `None` if no entry can name the path, such as one with a `*` in it.
fn spelling(path: &str, root: &str) -> Option<String> {
    let inside = path.strip_prefix(root).filter(|_| is_within(path, root));
    let ways = match inside.map(|rest| rest.trim_start_matches('/')) {
        Some("") => vec![".".to_owned()],
        Some(relative) => vec![relative.to_owned(), format!("./{relative}")],
        None => vec![path.to_owned()],
    };
    ways.into_iter().find(|way| ScopeEntry::deserialize(json!({"path": way})).is_ok())
}

fn address(target: &Reached) -> Option<(String, Option<u16>)> {
    let value = target.value.as_deref()?;
    let url = match target.kind {
        TargetKind::Url => Url::parse(value).ok()?,
        TargetKind::Host => Url::parse(&format!("host://{value}")).ok()?,
        TargetKind::Path | TargetKind::Name => return None,
    };
    Some((url.host_str()?.into(), url.port_or_known_default()))
}

/// The targets that a connection may have been, since its scheme is not recorded.
fn readings(Visit { host, port, .. }: &Visit) -> Vec<Reached> {
    let Some(port) = port else { return Vec::new() };
    let host = if host.contains(':') { format!("[{host}]") } else { host.clone() };
    let ways =
        [(TargetKind::Host, ""), (TargetKind::Url, "https://"), (TargetKind::Url, "http://")];
    let reading = |(kind, scheme): (TargetKind, &str)| {
        let value = Some(format!("{scheme}{host}:{port}"));
        Reached { kind, value, access: None, via: Vec::new(), within: false }
    };
    ways.map(reading).into()
}

fn entry(mut members: Vec<(&str, Option<Value>)>, labels: &BTreeSet<String>) -> Value {
    members.push(("labels", (!labels.is_empty()).then(|| json!(labels))));
    members.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
}
