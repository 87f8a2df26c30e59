//! RFC 8785, the JSON Canonicalization Scheme.

use serde_json::Value;

use super::{MAX_INTEGER, ReadError, read_any_number};

/// The RFC 8785 text of a value. An integer that no double holds, which only a call's arguments
/// and result can have, keeps all its digits where the RFC would round it.
pub fn canonical(value: &Value) -> String {
    let mut text = Vec::with_capacity(128);
    write(value, &mut text);
    #[expect(clippy::expect_used, reason = "only whole strings and ASCII were written")]
    String::from_utf8(text).expect("JSON text is UTF-8")
}

/// The value as plain RFC 8785 reads it: `1.0` is an integer, and a 64-bit integer is rounded.
pub fn rounded(value: &Value) -> Value {
    match value {
        Value::Number(number) => match number.as_f64().unwrap_or_default() {
            whole if whole.fract() == 0.0 && whole.abs() <= MAX_INTEGER as f64 => {
                (whole as i64).into()
            }
            other => other.into(),
        },
        Value::Array(elements) => elements.iter().map(rounded).collect(),
        Value::Object(members) => members.iter().map(|(name, one)| (name, rounded(one))).collect(),
        _ => value.clone(),
    }
}

/// Writing to memory cannot fail, and `serde_json` escapes strings just as the RFC does.
fn write(value: &Value, text: &mut Vec<u8>) {
    match value {
        Value::Number(number) if number.is_f64() => {
            let number = number.as_f64().unwrap_or_default();
            text.extend(ryu_js::Buffer::new().format_finite(number).as_bytes());
        }
        Value::Array(elements) => {
            text.push(b'[');
            for (index, element) in elements.iter().enumerate() {
                text.extend((index > 0).then_some(b','));
                write(element, text);
            }
            text.push(b']');
        }
        Value::Object(members) => {
            let mut members: Vec<_> = members.iter().collect();
            members.sort_unstable_by(|(a, _), (b, _)| a.encode_utf16().cmp(b.encode_utf16()));
            text.push(b'{');
            for (index, (name, member)) in members.into_iter().enumerate() {
                text.extend((index > 0).then_some(b','));
                _ = serde_json::to_writer(&mut *text, name);
                text.push(b':');
                write(member, text);
            }
            text.push(b'}');
        }
        // Each by its own type, or `serde_json`'s writer of doubles would come along.
        Value::Number(number) => _ = serde_json::to_writer(text, &number.as_i128()),
        Value::String(string) => _ = serde_json::to_writer(text, string),
        Value::Bool(flag) => _ = serde_json::to_writer(text, flag),
        Value::Null => text.extend(b"null"),
    }
}

/// The RFC 8785 text of JSON text, which may hold any finite double.
pub fn canonicalize(bytes: &[u8]) -> Result<String, ReadError> {
    read_any_number(bytes).map(|value| canonical(&value))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rfc_8785_section_3_2_2_primitives() {
        let input = r#"{
            "numbers": [333333333.33333329, 1E30, 4.50, 2e-3, 0.000000000000000000000000001],
            "string": "\u20ac$\u000F\u000aA'\u0042\u0022\u005c\\\"\/",
            "literals": [null, true, false]
        }"#;
        assert_eq!(
            canonicalize(input.as_bytes()).unwrap(),
            r#"{"literals":[null,true,false],"numbers":[333333333.3333333,1e+30,4.5,0.002,1e-27],"string":"€$\u000f\nA'B\"\\\\\"/"}"#
        );
    }

    #[test]
    fn rfc_8785_section_3_2_3_keys_sort_by_utf16_code_unit() {
        let input =
            r#"{"\u20ac":5, "\r":1, "\ufb33":7, "1":2, "\ud83d\ude00":6, "\u0080":3, "\u00f6":4}"#;
        assert_eq!(
            canonicalize(input.as_bytes()).unwrap(),
            "{\"\\r\":1,\"1\":2,\"\u{80}\":3,\"\u{f6}\":4,\"\u{20ac}\":5,\"\u{1f600}\":6,\"\u{fb33}\":7}"
        );
    }

    #[test]
    fn rfc_8785_appendix_b_numbers() {
        for (bits, text) in [
            (0x0000000000000000, "0"),
            (0x8000000000000000, "0"),
            (0x0000000000000001, "5e-324"),
            (0x8000000000000001, "-5e-324"),
            (0x7fefffffffffffff, "1.7976931348623157e+308"),
            (0xffefffffffffffff, "-1.7976931348623157e+308"),
            (0x4340000000000000, "9007199254740992"),
            (0xc340000000000000, "-9007199254740992"),
            (0x4430000000000000, "295147905179352830000"),
            (0x44b52d02c7e14af5, "9.999999999999997e+22"),
            (0x44b52d02c7e14af6, "1e+23"),
            (0x44b52d02c7e14af7, "1.0000000000000001e+23"),
            (0x444b1ae4d6e2ef4e, "999999999999999700000"),
            (0x444b1ae4d6e2ef4f, "999999999999999900000"),
            (0x444b1ae4d6e2ef50, "1e+21"),
            (0x3eb0c6f7a0b5ed8c, "9.999999999999997e-7"),
            (0x3eb0c6f7a0b5ed8d, "0.000001"),
            (0x41b3de4355555553, "333333333.3333332"),
            (0x41b3de4355555554, "333333333.33333325"),
            (0x41b3de4355555555, "333333333.3333333"),
            (0x41b3de4355555556, "333333333.3333334"),
            (0x41b3de4355555557, "333333333.33333343"),
            (0xbecbf647612f3696, "-0.0000033333333333333333"),
            (0x43143ff3c1cb0959, "1424953923781206.2"),
        ] {
            let spelt = format!("{:e}", f64::from_bits(bits));
            assert_eq!(canonicalize(spelt.as_bytes()).unwrap(), text);
        }
        for not_finite in ["NaN", "Infinity", "1e999"] {
            assert!(canonicalize(not_finite.as_bytes()).is_err());
        }
    }
}
