//! Sets top-level members in JSON text and leaves every other byte alone, so that signing adds
//! three lines to a review and not a reformatted file.

use std::ops::Range;

use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;

/// Gives the member `name` this value, in its old place or else last, laid out like the member
/// before it. `None` if the text is not an object.
pub(super) fn set_member(text: &str, name: &str, value: &Value) -> Option<String> {
    let start = text.find('{')? + 1;
    let members = members(text, start)?;
    let (place, new) = match (members.iter().find(|member| member.name == name), members.last()) {
        (Some(member), _) => (member.value.clone(), value.to_string()),
        (None, Some(Member { indent, colon, value: last, .. })) => {
            (last.end..last.end, format!(",{indent}{}{colon}{value}", Value::from(name)))
        }
        (None, None) => (start..start, format!("{}:{value}", Value::from(name))),
    };
    Some([text.get(..place.start)?, &new, text.get(place.end..)?].concat())
}

struct Member<'a> {
    /// The blanks before the name, with their line end.
    indent: &'a str,
    name: String,
    /// The colon with the blanks around it.
    colon: &'a str,
    value: Range<usize>,
}

fn members(text: &str, start: usize) -> Option<Vec<Member<'_>>> {
    let mut members = Vec::new();
    let mut rest = text.get(start..)?;
    loop {
        let indent = take_until(&mut rest, |c| !c.is_ascii_whitespace())?;
        if rest.starts_with('}') {
            return Some(members);
        }
        let name = take_value(&mut rest)?;
        let colon = take_until(&mut rest, |c| c != ':' && !c.is_ascii_whitespace())?;
        let value_start = text.len() - rest.len();
        take_value::<IgnoredAny>(&mut rest)?;
        members.push(Member { indent, name, colon, value: value_start..text.len() - rest.len() });
        rest = rest.trim_start().trim_start_matches(',');
    }
}

fn take_until<'a>(rest: &mut &'a str, stop: impl Fn(char) -> bool) -> Option<&'a str> {
    let (taken, after) = rest.split_at(rest.find(stop)?);
    *rest = after;
    Some(taken)
}

fn take_value<T: DeserializeOwned>(rest: &mut &str) -> Option<T> {
    let mut values = serde_json::Deserializer::from_str(rest).into_iter();
    let value = values.next()?.ok()?;
    *rest = rest.get(values.byte_offset()..)?;
    Some(value)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_named_top_level_member_changes() {
        for (before, after) in [
            ("{}", r#"{"s":"new"}"#),
            (r#"{"a":1.0}"#, r#"{"a":1.0,"s":"new"}"#),
            (r#"{"a": {"s": "}"}, "b" : [1] }"#, r#"{"a": {"s": "}"}, "b" : [1], "s" : "new" }"#),
            (r#"{"\u0073": null , "é": true}"#, r#"{"\u0073": "new" , "é": true}"#),
            ("\u{feff}{\r\n\t\"a\": 1\r\n}", "\u{feff}{\r\n\t\"a\": 1,\r\n\t\"s\": \"new\"\r\n}"),
        ] {
            assert_eq!(set_member(before, "s", &"new".into()).unwrap(), after);
        }
    }
}
