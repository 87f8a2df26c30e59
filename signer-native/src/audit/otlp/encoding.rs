//! A log's lines and documents as OTLP log records, in the protocol's JSON encoding.
//!
//! A record's body is the line exactly as it was written, so that its digest stays the same. The
//! attributes repeat it under the names of OpenTelemetry's conventions, for searching.

use std::collections::BTreeMap;

use base64ct::{Base64, Encoding};
use serde_json::{Value, json};
use toolstamp_verifier::{
    Digest, Time, Verdict,
    documents::record::{DecisionRecord, Record, Status},
};

pub(super) const ORIGIN: &str = "toolstamp.origin";
pub(super) const CHAIN: &str = "toolstamp.chain";
pub(super) const CHAIN_ID: &str = "toolstamp.chain.id";
pub(super) const LINE: &str = "toolstamp.line";
pub(super) const DOCUMENT: &str = "toolstamp.document";

const INFO: (u8, &str) = (9, "INFO");
const WARN: (u8, &str) = (13, "WARN");

type Attributes = Vec<(&'static str, Option<String>)>;

pub(super) struct Place<'a> {
    pub(super) chain: &'a str,
    /// The digest of the chain's first line, which tells it from another of the same name.
    pub(super) first: Digest,
    pub(super) line: u64,
    pub(super) digest: Digest,
}

/// What a decision and its outcome both say.
#[derive(Clone)]
pub(super) struct Call {
    attributes: Attributes,
    trace: Option<String>,
}

/// By chain and `seq`, the allowed calls that have no outcome yet.
#[derive(Default)]
pub(super) struct Encoder(BTreeMap<(String, u64), Call>);

impl Encoder {
    /// It must be given every record, in order.
    pub(super) fn call_of(&mut self, chain: &str, record: &Record) -> Option<Call> {
        match record {
            Record::Decision(decided) => {
                let call = Call::of(decided);
                if decided.decision == Verdict::Allow {
                    self.0.insert((chain.into(), decided.seq), call.clone());
                }
                Some(call)
            }
            Record::Outcome(ended) => self.0.remove(&(chain.into(), ended.decision)),
            Record::Start(_) => None,
        }
    }
}

impl Call {
    fn of(call: &DecisionRecord) -> Self {
        let attributes = vec![
            ("gen_ai.operation.name", Some("execute_tool".into())),
            ("mcp.method.name", Some("tools/call".into())),
            ("gen_ai.tool.name", Some(call.tool.clone())),
            ("gen_ai.tool.call.id", call.call_id.clone()),
            ("gen_ai.agent.name", Some(call.agent.clone())),
            ("gen_ai.conversation.id", call.conversation.clone()),
            ("user.name", call.principal.clone()),
        ];
        Self { attributes, trace: call.trace.clone() }
    }
}

pub(super) fn line(
    place: &Place<'_>,
    text: &[u8],
    record: Option<&Record>,
    call: Option<&Call>,
) -> Value {
    let mut attributes = vec![
        ("log.record.uid", Some(place.digest.to_string())),
        (CHAIN, Some(place.chain.to_owned())),
        (CHAIN_ID, Some(place.first.to_string())),
    ];
    attributes.extend(call.into_iter().flat_map(|call| call.attributes.clone()));
    let (event, time, is_fine) = describe(record, &mut attributes);
    let mut attributes = strings(attributes);
    attributes.push(json!({"key": LINE, "value": {"intValue": place.line.to_string()}}));
    let body = match str::from_utf8(text) {
        Ok(text) => json!({"stringValue": text}),
        Err(_) => json!({"bytesValue": Base64::encode_string(text)}),
    };
    let mut encoded = log_record(event, if is_fine { INFO } else { WARN }, body, attributes);
    if let Some(members) = encoded.as_object_mut() {
        members.extend(time.map(|time| ("timeUnixNano".into(), nanoseconds(time.unix_ms()))));
        let context = call.and_then(|call| trace_context(call.trace.as_deref()?));
        members.extend(context.into_iter().flatten().map(|(name, value)| (name.into(), value)));
    }
    encoded
}

/// Adds a record's own attributes, and gives its event name, its time and whether all went well.
fn describe(
    record: Option<&Record>,
    attributes: &mut Attributes,
) -> (&'static str, Option<Time>, bool) {
    match record {
        Some(Record::Decision(call)) => {
            attributes.push(("toolstamp.decision", Some(call.decision.to_string())));
            attributes.push(("toolstamp.reason", Some(call.reason.to_string())));
            ("toolstamp.decision", Some(call.time), call.decision == Verdict::Allow)
        }
        Some(Record::Outcome(ended)) => {
            let status = ended.outcome.status;
            attributes.push(("toolstamp.outcome", Some(status.to_string())));
            attributes.push(("error.type", (status != Status::Ok).then(|| status.to_string())));
            ("toolstamp.outcome", Some(ended.time), status == Status::Ok)
        }
        Some(Record::Start(start)) => {
            attributes.push(("gen_ai.tool.name", Some(start.tool.clone())));
            attributes.push(("gen_ai.agent.name", Some(start.agent.clone())));
            ("toolstamp.start", Some(start.time), true)
        }
        None => ("toolstamp.damage", None, false),
    }
}

pub(super) fn document(name: Digest, content: &[u8]) -> Value {
    let body = json!({"bytesValue": Base64::encode_string(content)});
    log_record(DOCUMENT, INFO, body, strings(vec![(DOCUMENT, Some(name.to_string()))]))
}

pub(super) fn request(origin: &str, host: &str, records: Vec<Value>) -> Value {
    let resource = [("service.name", "toolstamp"), ("host.name", host), (ORIGIN, origin)];
    let attributes = strings(resource.map(|(key, text)| (key, Some(text.to_owned()))).into());
    let scope = json!({"name": "toolstamp", "version": env!("CARGO_PKG_VERSION")});
    let logs = json!([{"scope": scope, "logRecords": records}]);
    json!({"resourceLogs": [{"resource": {"attributes": attributes}, "scopeLogs": logs}]})
}

fn log_record(
    event: &str,
    (number, text): (u8, &str),
    body: Value,
    attributes: Vec<Value>,
) -> Value {
    json!({
        "eventName": event,
        "observedTimeUnixNano": nanoseconds(jiff::Timestamp::now().as_millisecond()),
        "severityNumber": number,
        "severityText": text,
        "body": body,
        "attributes": attributes,
    })
}

fn strings(attributes: Attributes) -> Vec<Value> {
    let encode = |(key, text): (&str, Option<String>)| {
        text.map(|text| json!({"key": key, "value": {"stringValue": text}}))
    };
    attributes.into_iter().filter_map(encode).collect()
}

/// A time that the protocol cannot hold is sent as unknown, so that it blocks no other record.
fn nanoseconds(milliseconds: i64) -> Value {
    let nanoseconds = u64::try_from(milliseconds).ok().and_then(|ms| ms.checked_mul(1_000_000));
    nanoseconds.unwrap_or_default().to_string().into()
}

/// The members that a W3C `traceparent` gives, if it is well formed.
fn trace_context(parent: &str) -> Option<[(&'static str, Value); 3]> {
    let is_id = |id: &str, digits: usize| {
        id.len() == digits
            && id.bytes().all(|digit| digit.is_ascii_hexdigit())
            && id.contains(|digit| digit != '0')
    };
    let mut fields = parent.split('-').skip(1);
    let (trace, span, flags) = (fields.next()?, fields.next()?, fields.next()?);
    let flags =
        u8::from_str_radix(flags, 16).ok().filter(|_| is_id(trace, 32) && is_id(span, 16))?;
    Some([("traceId", trace.into()), ("spanId", span.into()), ("flags", flags.into())])
}
