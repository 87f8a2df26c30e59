//! Chooses among recorded calls.

use jiff::{Span, SpanRelativeTo, civil::Date};
use serde::de::DeserializeOwned;
use toolstamp_verifier::{
    Reason, Time, Verdict,
    audit::{Agreement, Audit, Calls, LoggedCall, PlacedRecord},
    documents::record::{DecisionRecord, Record, Status},
};

use crate::store::clock;

#[derive(Default, PartialEq, clap::Args)]
#[command(next_help_heading = "Filters")]
pub(crate) struct Filter {
    /// Only this agent's calls
    #[arg(long)]
    agent: Option<String>,
    /// Only calls of this tool
    #[arg(long)]
    tool: Option<String>,
    /// allow, deny or approval_required
    #[arg(long, value_parser = |text: &str| code::<Verdict>(text.to_lowercase()))]
    decision: Option<Verdict>,
    /// A reason code, such as OUT_OF_SCOPE
    #[arg(long, value_parser = |text: &str| code::<Reason>(text.to_uppercase()))]
    reason: Option<Reason>,
    /// From this time: RFC 3339, a date in UTC, or an age such as 2h
    #[arg(long, value_name = "TIME", value_parser = time)]
    since: Option<Time>,
    /// Before this time
    #[arg(long, value_name = "TIME", value_parser = time)]
    until: Option<Time>,
    /// Only calls of this conversation
    #[arg(long, value_name = "ID")]
    conversation: Option<String>,
    /// Only calls made for this person
    #[arg(long, value_name = "NAME")]
    principal: Option<String>,
    /// Only calls with this id from the client
    #[arg(long, value_name = "ID")]
    call_id: Option<String>,
    /// Any part of a target, or of a host that the tool asked for
    #[arg(long, value_name = "TEXT")]
    target: Option<String>,
    /// ok, failed, timeout, output_limit, cancelled or not_started
    #[arg(long, value_parser = |text: &str| code::<Status>(text.to_lowercase()))]
    outcome: Option<Status>,
    /// Replay the log, and choose by the result: agrees, disagrees, impossible or corrected
    #[arg(long, value_name = "RESULT", value_parser = |text: &str| code::<Agreement>(text.to_lowercase()))]
    replay: Option<Agreement>,
}

impl Filter {
    pub(crate) fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// An audit that finds out all that the filter asks about.
    pub(crate) fn audit(&self) -> Audit {
        if self.replay.is_some() { Audit::replaying() } else { Audit::new() }
    }

    /// Adds the entry, unless it is a decision that cannot match, however its call ends.
    pub(crate) fn keep(&self, entry: PlacedRecord, calls: &mut Calls) {
        match &entry.record {
            Record::Decision(call) if !self.may_match(call) => calls.pass_over(&entry.chain, call),
            _ => calls.add(entry),
        }
    }

    pub(crate) fn matches(&self, call: &LoggedCall) -> bool {
        let outcome = call.outcome.as_ref();
        let reaches = |part: &String| {
            let part = part.to_lowercase();
            let targets = call.record.targets.iter().filter_map(|target| target.value.clone());
            let hosts = outcome.into_iter().flat_map(|ended| &ended.hosts).map(ToString::to_string);
            targets.chain(hosts).any(|text| text.to_lowercase().contains(&part))
        };
        self.may_match(&call.record)
            && self.target.as_ref().is_none_or(reaches)
            && self.outcome.is_none_or(|status| outcome.is_some_and(|ended| ended.status == status))
            && (self.replay.is_none() || self.replay == call.replay)
    }

    /// Whether it asks how calls ended, which is not known when they are decided.
    pub(crate) fn needs_outcome(&self) -> bool {
        self.outcome.is_some()
    }

    fn may_match(&self, call: &DecisionRecord) -> bool {
        self.agent.as_ref().is_none_or(|agent| *agent == call.agent)
            && self.tool.as_ref().is_none_or(|tool| *tool == call.tool)
            && self.decision.is_none_or(|decision| decision == call.decision)
            && self.reason.is_none_or(|reason| reason == call.reason)
            && self.since.is_none_or(|since| since <= call.time)
            && self.until.is_none_or(|until| call.time < until)
            && (self.conversation.is_none() || self.conversation == call.conversation)
            && (self.principal.is_none() || self.principal == call.principal)
            && (self.call_id.is_none() || self.call_id == call.call_id)
    }
}

fn code<T: DeserializeOwned>(text: String) -> Result<T, String> {
    serde_json::from_value(text.into()).map_err(|e| e.to_string().replace("variant", "code"))
}

fn time(text: &str) -> Result<Time, &'static str> {
    let date = || {
        let date = text.parse::<Date>().ok().filter(|date| date.to_string() == text)?;
        format!("{date}T00:00:00Z").parse().ok()
    };
    let age = || {
        let age = text.parse::<Span>().ok()?.to_duration(SpanRelativeTo::days_are_24_hours());
        let age = i64::try_from(age.ok()?.as_millis()).ok()?;
        Time::from_unix_ms(clock::now().ok()?.unix_ms().checked_sub(age)?)
    };
    (text.parse().ok().or_else(date).or_else(age)).ok_or(
        "expected a time like 2030-01-31T09:00:00Z, a date like 2030-01-31, or an age like 2h",
    )
}
