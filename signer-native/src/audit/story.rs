//! Tells each conversation from its first call to its last.

use std::{
    collections::{BTreeMap, BTreeSet},
    io::{self, Write},
};

use toolstamp_verifier::{
    Reason, Verdict,
    audit::{Agreement, LoggedCall},
    documents::record::{DecisionRecord, Outcome},
    text::{quoted, visible},
};

use super::{KeyNames, Row};
use crate::terminal::{self, counted};

/// Calls that name no conversation share one for each agent, as they do at a gate.
pub(crate) fn write_stories(
    rows: &[Row],
    names: &KeyNames,
    output: &mut impl Write,
) -> io::Result<()> {
    let (mut stories, mut places) = (Vec::<Vec<&Row>>::new(), BTreeMap::new());
    for row in rows {
        let record = &row.call.record;
        let key = (&row.log, record.conversation.as_ref().ok_or(&record.agent));
        let place = *places.entry(key).or_insert(stories.len());
        match stories.get_mut(place) {
            Some(story) => story.push(row),
            None => stories.push(vec![row]),
        }
    }
    for (place, story) in stories.iter().enumerate() {
        writeln!(output, "{}{}", if place > 0 { "\n" } else { "" }, visible(&heading(story)))?;
        let mut in_force = None;
        for row in story {
            let now = catalog(&row.call, names);
            if let Some(now) = now.as_ref().filter(|_| now != in_force) {
                writeln!(output, "  {}", visible(now))?;
            }
            in_force = now;
            let record = &row.call.record;
            let (tool, reason) = (visible(&record.tool), terminal::reason(record.reason));
            let line = format!("{}  {tool}  {reason}  {}", row.second(), visible(&row.subject()));
            writeln!(output, "  {}", line.trim_end())?;
            for event in events(&row.call, names) {
                writeln!(output, "      {}", visible(&event))?;
            }
        }
    }
    Ok(())
}

fn heading(story: &[&Row]) -> String {
    let records = || story.iter().map(|row| &row.call.record);
    let id = records().find_map(|record| record.conversation.as_deref());
    let title =
        id.map_or("No named conversation".into(), |id| format!("Conversation {}", quoted(id)));
    let agents = listed(records().map(|record| &record.agent).collect::<BTreeSet<_>>());
    let people = records().flat_map(|record| &record.principal).collect::<BTreeSet<_>>();
    let people = if people.is_empty() { String::new() } else { format!(" for {}", listed(people)) };
    let log = story.iter().find_map(|row| row.log.as_deref());
    let log = log.map(|log| format!(", in {log}")).unwrap_or_default();
    format!("{title}: {} by {agents}{people}{log}", counted(story.len(), "call"))
}

fn catalog(call: &LoggedCall, names: &KeyNames) -> Option<String> {
    let Some(version) = call.record.catalog.as_ref()?.version else {
        return Some("With no valid catalog:".into());
    };
    let signers = listed(call.catalog_signers.iter().map(|key| names.name(*key)));
    Some(format!("Under catalog {version}, signed by {signers}:"))
}

/// What happened, in order.
fn events(call: &LoggedCall, names: &KeyNames) -> Vec<String> {
    let record = &*call.record;
    let is_allowed = record.decision == Verdict::Allow;
    let new: Vec<_> = record.brings.difference(&record.labels).filter(|_| is_allowed).collect();
    let replay = call.replay.filter(|replay| *replay != Agreement::Agrees);
    let mut events = Vec::new();
    events.extend(call.server_started.map(|_| "its server was started".to_owned()));
    events.extend(ruling(record, names));
    events.extend((!new.is_empty()).then(|| format!("brought in: {}", listed(&new))));
    events.extend(call.outcome.iter().flat_map(hosts));
    events.extend(replay.map(|how| format!("replay {how}")));
    let ended =
        call.outcome.as_ref().map(|it| format!("{} after {} ms", it.status, it.duration_ms));
    let facts = [
        ended.or_else(|| is_allowed.then(|| "no outcome was recorded".into())),
        names.signer(record).map(|name| format!("signed by {name}")),
        record.call_id.as_ref().map(|id| format!("client's id {}", quoted(id))),
        Some(format!("line {} of {}", call.line, call.chain)),
    ];
    events.push(facts.into_iter().flatten().collect::<Vec<_>>().join("; "));
    events
}

/// The rules that stopped the call or put it to a person, and the answer.
fn ruling(call: &DecisionRecord, names: &KeyNames) -> Option<String> {
    let rules = listed(call.rules.iter().map(|id| quoted(id)));
    let held = match call.labels.is_empty() {
        true => String::new(),
        false => format!(" (labels held: {})", listed(&call.labels)),
    };
    let answer = match call.reason {
        Reason::RuleDenied => return Some(format!("denied by {rules}{held}")),
        Reason::ApprovalRequired => "no approver had answered".into(),
        Reason::ConfirmationRequired => "nobody had answered".into(),
        _ => names.answer(call)?,
    };
    Some(format!("asked under {rules}{held}: {answer}"))
}

fn hosts(outcome: &Outcome) -> Vec<String> {
    let mut lines = Vec::new();
    for (allowed, words) in [(true, "reached"), (false, "was kept from")] {
        let hosts = listed(outcome.hosts.iter().filter(|visit| visit.allowed == allowed));
        lines.extend((!hosts.is_empty()).then(|| format!("{words} {hosts}")));
    }
    lines.extend(outcome.more_hosts.then(|| "asked for more hosts than are listed".to_owned()));
    lines
}

fn listed(items: impl IntoIterator<Item = impl ToString>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}
