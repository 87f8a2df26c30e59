//! Tells what a person typed from what a client or a model put into a prompt.

use serde_json::{Map, Value};

use super::{Client, Event, Work};

/// Gemini CLI appends the files that a prompt names below this line.
const FILES_FOLLOW: &str = "--- Content from referenced files ---";

/// The start of the prompt, up to the first sign of other text. What follows is not searched for
/// more of the person's words, since that other text could imitate its own end.
///
/// `relayed` is what the model has asked to be sent, which may come back as a prompt.
pub(crate) fn typed<'a>(event: &'a Event, relayed: &[String]) -> &'a str {
    let prompt = event.prompt.as_str();
    let starts = [FILES_FOLLOW].into_iter().chain(relayed.iter().map(String::as_str));
    let tags = prompt.match_indices('<').filter(|(at, _)| prompt.get(*at..).is_some_and(is_tag));
    let ends = starts.filter_map(|text| prompt.find(text)).chain(tags.map(|(at, _)| at).take(1));
    let end = if event.agent_id.is_some() { 0 } else { ends.min().unwrap_or(prompt.len()) };
    prompt.get(..end).unwrap_or_default()
}

/// The texts of a call that the client may later submit as a prompt, as for a scheduled task.
pub(crate) fn relayed(client: Client, tool: &str, input: &Map<String, Value>) -> Vec<String> {
    let may_relay = matches!(client.work(tool), Work::Expand | Work::Talk | Work::Unknown);
    let texts = ["prompt", "message"].into_iter().filter_map(|name| input.get(name));
    let texts = texts.filter(move |_| may_relay).filter_map(Value::as_str).map(str::trim);
    texts.filter(|text| !text.is_empty()).map(Into::into).collect()
}

/// Clients wrap their own notices in tags such as `<task-notification>`. An address in angle
/// brackets is none.
fn is_tag(text: &str) -> bool {
    let name = text.trim_start_matches('<');
    let after = name.trim_start_matches(|c: char| c.is_ascii_lowercase() || "-_".contains(c));
    after.len() < name.len() && after.starts_with(['>', ' ', '\n'])
}
