//! The one reader of JSON text. It refuses whatever two parsers could read differently, because a
//! signature over one reading would vouch for the other.

use std::fmt;

use serde::de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value, map::Entry};

use super::child_pointer;
use crate::base::text::quoted;

/// The largest document or set of arguments: a thousand times the largest public tool definition.
pub const MAX_BYTES: usize = 8 << 20;
/// The deepest nesting of arrays and objects. It bounds every recursion over a value.
pub const MAX_DEPTH: usize = 100;
/// 2^53 - 1. Beyond it a double, and so RFC 8785, gives several integers the same text.
pub const MAX_INTEGER: i64 = (1 << 53) - 1;

/// Why text was refused, and where.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{problem}")]
#[non_exhaustive]
pub struct ReadError {
    /// The line of the fault, counted from 1, unless it is one of the whole text.
    pub line: Option<usize>,
    problem: String,
}

/// Reads a document. A whole number is an integer however it is spelt.
pub fn read(bytes: &[u8]) -> Result<Value, ReadError> {
    read_within(bytes, Numbers::Safe)
}

/// Like [`read`], but also takes any 64-bit integer that is written in plain digits, such as an id.
pub fn read_arguments(bytes: &[u8]) -> Result<Value, ReadError> {
    read_within(bytes, Numbers::Wide)
}

/// Like [`read`], but takes any finite double, as plain RFC 8785 does.
pub fn read_any_number(bytes: &[u8]) -> Result<Value, ReadError> {
    read_within(bytes, Numbers::Rounded)
}

/// Like [`read_any_number`], but keeps the digits of a 64-bit integer, as a tool's result may hold.
pub fn read_result(bytes: &[u8]) -> Result<Value, ReadError> {
    read_within(bytes, Numbers::Any)
}

/// What becomes of a number beyond [`MAX_INTEGER`].
#[derive(Clone, Copy, PartialEq)]
enum Numbers {
    /// It is refused.
    Safe,
    /// A 64-bit integer is kept, and any other is refused.
    Wide,
    /// It becomes a double.
    Rounded,
    /// A 64-bit integer is kept, and any other becomes a double.
    Any,
}

fn read_within(bytes: &[u8], numbers: Numbers) -> Result<Value, ReadError> {
    if bytes.len() > MAX_BYTES {
        return Err(ReadError {
            line: None,
            problem: "the text is over the limit of 8 MiB".into(),
        });
    }
    let text = str::from_utf8(bytes).map_err(|error| {
        let valid = bytes.iter().take(error.valid_up_to());
        let line = 1 + valid.filter(|&&byte| byte == b'\n').count();
        ReadError {
            line: Some(line),
            problem: format!("line {line} is not UTF-8 (save the file as UTF-8)"),
        }
    })?;
    let mut parser =
        serde_json::Deserializer::from_str(text.strip_prefix('\u{feff}').unwrap_or(text));
    let root = Node { parent: None, depth: 0, numbers };
    root.deserialize(&mut parser).and_then(|value| parser.end().map(|()| value)).map_err(|error| {
        let problem =
            if error.is_data() { error.to_string() } else { format!("not valid JSON: {error}") };
        ReadError { line: Some(error.line()), problem }
    })
}

/// A value about to be read. It knows its place, so that a refusal can name it.
#[derive(Clone, Copy)]
struct Node<'a> {
    parent: Option<(&'a Node<'a>, Step<'a>)>,
    depth: usize,
    numbers: Numbers,
}

#[derive(Clone, Copy)]
enum Step<'a> {
    Member(&'a str),
    Element(usize),
}

impl Node<'_> {
    fn child<'a>(&'a self, step: Step<'a>) -> Node<'a> {
        Node { parent: Some((self, step)), depth: self.depth + 1, numbers: self.numbers }
    }

    fn keeps_digits(&self) -> bool {
        matches!(self.numbers, Numbers::Wide | Numbers::Any)
    }

    fn pointer(&self) -> String {
        match self.parent {
            None => String::new(),
            Some((parent, Step::Member(name))) => child_pointer(&parent.pointer(), name),
            Some((parent, Step::Element(index))) => format!("{}/{index}", parent.pointer()),
        }
    }

    fn enter<E: de::Error>(&self) -> Result<(), E> {
        if self.depth >= MAX_DEPTH {
            return Err(E::custom(format_args!("nesting is over the limit of {MAX_DEPTH} levels")));
        }
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for Node<'_> {
    type Value = Value;

    fn deserialize<D: de::Deserializer<'de>>(self, parser: D) -> Result<Value, D::Error> {
        parser.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Node<'_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON value")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_str<E>(self, value: &str) -> Result<Value, E> {
        Ok(value.into())
    }

    // Rounding cannot bring an integer from beyond the bound to within it: 2^53 is a double.
    fn visit_i64<E: de::Error>(self, value: i64) -> Result<Value, E> {
        if self.keeps_digits() { Ok(value.into()) } else { self.visit_f64(value as f64) }
    }

    fn visit_u64<E: de::Error>(self, value: u64) -> Result<Value, E> {
        if self.keeps_digits() { Ok(value.into()) } else { self.visit_f64(value as f64) }
    }

    fn visit_f64<E: de::Error>(self, value: f64) -> Result<Value, E> {
        if value.abs() > MAX_INTEGER as f64 && matches!(self.numbers, Numbers::Safe | Numbers::Wide)
        {
            let or = if self.numbers == Numbers::Wide {
                "a 64-bit integer in plain digits, "
            } else {
                ""
            };
            return Err(E::custom(format_args!(
                "the number at {} is beyond ±{MAX_INTEGER} (use a smaller one, {or}or a string)",
                quoted(&self.pointer())
            )));
        }
        let whole = value.fract() == 0.0 && value.abs() <= MAX_INTEGER as f64;
        Ok(if whole { (value as i64).into() } else { value.into() })
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut input: A) -> Result<Value, A::Error> {
        self.enter()?;
        let mut elements = Vec::new();
        while let Some(value) =
            input.next_element_seed(self.child(Step::Element(elements.len())))?
        {
            elements.push(value);
        }
        Ok(elements.into())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut input: A) -> Result<Value, A::Error> {
        self.enter()?;
        let mut members = Map::new();
        while let Some(name) = input.next_key::<String>()? {
            match members.entry(name) {
                Entry::Vacant(slot) => {
                    let value = input.next_value_seed(self.child(Step::Member(slot.key())))?;
                    slot.insert(value);
                }
                Entry::Occupied(slot) => {
                    return Err(de::Error::custom(format_args!(
                        "duplicate key {} (keep one)",
                        quoted(&self.child(Step::Member(slot.key())).pointer())
                    )));
                }
            }
        }
        Ok(members.into())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn refusal(text: impl AsRef<[u8]>) -> String {
        read(text.as_ref()).unwrap_err().to_string()
    }

    #[test]
    fn a_byte_order_mark_and_crlf_change_nothing() {
        assert_eq!(read(b"\xef\xbb\xbf{\r\n\"a\": 1\r\n}\r\n").unwrap(), json!({"a": 1}));
    }

    #[test]
    fn a_duplicate_key_is_named_however_it_is_escaped() {
        let message = refusal("{\"x\": [{\"a/b\": 1,\n\"\\u0061/b\": 2}]}");
        assert!(message.starts_with(r#"duplicate key "/x/0/a~1b""#), "{message}");
        assert!(message.contains("line 2"), "{message}");
    }

    #[test]
    fn numbers_end_at_the_largest_exact_integer() {
        let bounds = read(b"[9007199254740991, -9007199254740991]").unwrap();
        assert_eq!(bounds, json!([MAX_INTEGER, -MAX_INTEGER]));
        for number in ["9007199254740992", "-9007199254740992", "9007199254740993", "1e16"] {
            assert!(refusal(format!("{{\"n\": {number}}}")).contains(r#""/n" is beyond"#));
        }
        assert_eq!(read_any_number(b"1e30").unwrap(), json!(1e30));
    }

    #[test]
    fn arguments_keep_every_digit_of_a_64_bit_integer() {
        let text = "[-9223372036854775808,725653563933458433,18446744073709551615]";
        assert_eq!(read_arguments(text.as_bytes()).unwrap().to_string(), text);
        for inexact in
            ["18446744073709551616", "-9223372036854775809", "9007199254740993.0", "1e17"]
        {
            assert!(read_arguments(inexact.as_bytes()).is_err(), "{inexact}");
        }
    }

    #[test]
    fn a_whole_number_is_an_integer_in_any_spelling() {
        assert_eq!(read(b"[1.0, 1e2, -0.0, 0.5]").unwrap(), json!([1, 100, 0, 0.5]));
    }

    #[test]
    fn malformed_text_is_refused_with_its_line() {
        for text in [&br#""\ud800""#[..], br#""\udc00""#, b"{} x", b"", b"[1,]", b"\xff\xfe{\0}\0"]
        {
            assert!(refusal(text).contains("line 1"), "{text:?}");
        }
        assert!(refusal(b"\n\n\xff").starts_with("line 3 is not UTF-8"));
    }

    #[test]
    fn the_limits_are_exact() {
        let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
        assert!(read(nested(100).as_bytes()).is_ok());
        assert!(refusal(nested(101)).contains("100 levels"));
        assert!(refusal("{\"a\":".repeat(101)).contains("100 levels"));
        let padded = |length: usize| "0".to_owned() + &" ".repeat(length - 1);
        assert!(read(padded(8 * 1024 * 1024).as_bytes()).is_ok());
        assert!(refusal(padded(8 * 1024 * 1024 + 1)).contains("8 MiB"));
    }
}
