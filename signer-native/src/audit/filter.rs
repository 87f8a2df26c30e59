//! Chooses among recorded calls.

use jiff::{SignedDuration, civil::Date};
use serde::de::DeserializeOwned;
use toolstamp_verifier::{
    Reason, Time, Verdict,
    audit::{Calls, Entry},
    documents::record::{DecisionRecord, Record},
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
}

impl Filter {
    pub(crate) fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Adds the entry, unless it is a decision that does not match.
    pub(crate) fn keep(&self, entry: Entry, calls: &mut Calls) {
        if !matches!(&entry.record, Record::Decision(call) if !self.matches(call)) {
            calls.add(entry);
        }
    }

    fn matches(&self, call: &DecisionRecord) -> bool {
        self.agent.as_ref().is_none_or(|agent| *agent == call.agent)
            && self.tool.as_ref().is_none_or(|tool| *tool == call.tool)
            && self.decision.is_none_or(|decision| decision == call.decision)
            && self.reason.is_none_or(|reason| reason == call.reason)
            && self.since.is_none_or(|since| since <= call.time)
            && self.until.is_none_or(|until| call.time < until)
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
        let age = i64::try_from(text.parse::<SignedDuration>().ok()?.as_millis()).ok()?;
        Time::from_unix_ms(clock::now().ok()?.unix_ms().checked_sub(age)?)
    };
    (text.parse().ok().or_else(date).or_else(age)).ok_or(
        "expected a time like 2030-01-31T09:00:00Z, a date like 2030-01-31, or an age like 2h",
    )
}
