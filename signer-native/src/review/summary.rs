//! Shows a group for review: how its server runs, and for each tool what it may reach and what the
//! model will read. A member that is not known here is shown as it is, so none is signed unseen.

use std::collections::{BTreeMap, HashSet};

use anstyle::Style;
use serde_json::{Map, Value};
use toolstamp_verifier::{
    Provenance,
    documents::manifest::{Target, Tier},
    review::{Finding, FindingCode},
    text::visible,
};

use super::{
    changes,
    documents::{Document, Group},
    page::{Page, plain},
    wording,
};
use crate::terminal::{BAD, CAUTION, FAINT, GOOD, paint};

/// The members that have a place of their own on the page, or say nothing to a reviewer.
const PLACED: &str = "$schema kind name title description capabilities risk_tier allowed_agents \
    input_schema output_schema annotations targets run imported signer signed_at signature";

pub(crate) fn of(group: &Group, findings: &[Finding]) -> Page {
    let mut page = Page::new();
    let usable = || group.pending().filter(|document| document.fault.is_none());
    let mut by_launch: Vec<(Map<String, Value>, Vec<&Document>)> = Vec::new();
    for document in usable().filter(|document| document.signed.is_none()) {
        let launch = launch(&document.content);
        match by_launch.iter_mut().rev().take(16).find(|(other, _)| *other == launch) {
            Some((_, alike)) => alike.push(document),
            None => by_launch.push((launch, vec![document])),
        }
    }
    for (launch, documents) in by_launch {
        if !launch.is_empty() {
            page.line("");
        }
        launch.iter().for_each(|(name, value)| member(&mut page, name, value));
        let mut said = HashSet::new();
        for document in documents {
            page.line("");
            heading(&mut page, document, findings);
            let members = document.content.as_object().into_iter().flatten();
            let others =
                members.filter(|(name, _)| !PLACED.split(' ').any(|placed| placed == *name));
            others.for_each(|(name, value)| member(&mut page, name, value));
            if document.is_tool() {
                words(&mut page, &document.content, &mut said);
            }
        }
    }

    let changed: Vec<_> = usable().filter(|document| document.signed.is_some()).collect();
    if !changed.is_empty() {
        page.line("");
    }
    changed.iter().for_each(|document| heading(&mut page, document, findings));
    let versions =
        changed.iter().filter_map(|one| Some((one.name(), one.signed.as_ref()?, &one.content)));
    changes::show(&mut page, versions);

    for (document, fault) in group.pending().filter_map(|one| Some((one, one.fault.as_ref()?))) {
        page.line("");
        page.fact(BAD, "invalid", &format!("{}: {fault}", document.path.display()));
    }
    page
}

/// What a server's tools have in common.
fn launch(manifest: &Value) -> Map<String, Value> {
    let members =
        |pointer| manifest.pointer(pointer).and_then(Value::as_object).into_iter().flatten();
    let mut launch: Map<_, _> =
        members("/run/mcp").map(|(name, value)| (name.clone(), value.clone())).collect();
    launch.retain(|name, _| name != "tool" && name != "definition");
    for (name, value) in members("/run").filter(|(name, _)| *name != "mcp") {
        let name = if launch.contains_key(name) { format!("run.{name}") } else { name.clone() };
        launch.insert(name, value.clone());
    }
    launch
        .extend(manifest.get("allowed_agents").map(|agents| ("for agents".into(), agents.clone())));
    launch
}

fn member(page: &mut Page, name: &str, value: &Value) {
    match (name, value) {
        ("for agents", Value::Array(agents)) if agents.is_empty() => {
            page.fact(CAUTION, name, "none")
        }
        (_, Value::Array(elements)) if elements.is_empty() => {}
        ("pins", Value::Object(pins)) => {
            pins.keys().for_each(|file| page.fact(FAINT, "pins", file))
        }
        ("paths", Value::Array(paths)) => {
            let mut by_access = BTreeMap::<_, Vec<_>>::new();
            for extra in paths {
                let access = extra.get("access").map(plain).unwrap_or_default();
                by_access.entry(access).or_default().extend(extra.get("path").cloned());
            }
            for (access, paths) in by_access {
                let style = if access == "read" { FAINT } else { CAUTION };
                page.fact(style, &format!("may {access}"), &plain(&paths.into()));
            }
        }
        (_, Value::Array(entries)) if entries.iter().all(Value::is_object) => {
            entries.iter().for_each(|entry| page.fact(FAINT, name, &plain(entry)));
        }
        _ => page.fact(FAINT, name, &plain(value)),
    }
}

fn heading(page: &mut Page, document: &Document, findings: &[Finding]) {
    let name = paint(Style::new().bold(), visible(document.name()));
    match &document.manifest {
        Some(manifest) => {
            let style = match manifest.risk_tier {
                Tier::Critical => BAD,
                Tier::High => CAUTION,
                Tier::Medium | Tier::Low => GOOD,
            };
            let tier = paint(style, format_args!("{:10}", manifest.risk_tier.to_string()));
            page.line(format_args!(
                "  {tier} {name}  {}",
                visible(&manifest.capabilities.join(" "))
            ));
            let upstream = document.content.pointer("/run/mcp/tool").map(plain);
            if let Some(tool) =
                upstream.filter(|tool| !document.name().ends_with(&format!("__{tool}")))
            {
                page.fact(FAINT, "calls", &tool);
            }
            if document.signed.is_none() && !manifest.targets.is_empty() {
                let targets: Vec<_> = manifest.targets.iter().map(target).collect();
                page.fact(FAINT, "in scope", &targets.join(", "));
            }
        }
        None => page.line(format_args!("  {name}")),
    }
    match document.provenance {
        Provenance::SignatureInvalid => {
            page.fact(BAD, "broken", "it was edited after it was signed")
        }
        Provenance::UnknownSigner => {
            page.fact(BAD, "untrusted", "a key that this project does not trust signed it")
        }
        Provenance::Unsigned | Provenance::ProvenanceValid => {}
    }
    // A rule for tools that are still to come is no fault of a first policy.
    let is_news =
        |finding: &&Finding| finding.code != FindingCode::DeadRule || document.signed.is_some();
    for finding in
        findings.iter().filter(|finding| finding.subject == document.subject).filter(is_news)
    {
        page.fact(CAUTION, "look", format!("{} {}", finding.pointer, finding.detail).trim());
    }
}

fn target(target: &Target) -> String {
    let access = target.access.map(|access| format!("{access} ")).unwrap_or_default();
    let within = if target.within { " and below" } else { "" };
    let absent = match &target.default {
        Some(default) => format!(" (or else {default})"),
        None if target.optional => " (if given)".into(),
        None => String::new(),
    };
    format!("{access}{} {}{within}{absent}", target.kind, target.source())
}

/// An argument that an earlier tool described in the same words is only named.
fn words(page: &mut Page, manifest: &Value, said: &mut HashSet<String>) {
    let mut repeated = Vec::new();
    for (index, line) in wording::lines(manifest).into_iter().enumerate() {
        if index == 0 || said.insert(line.clone()) {
            page.words(&line);
        } else {
            let name = line.trim_start_matches("· ").split([':', ' ']).next();
            repeated.extend(name.map(str::to_owned));
        }
    }
    if !repeated.is_empty() {
        page.words(&format!("· as above: {}", repeated.join(", ")));
    }
}
