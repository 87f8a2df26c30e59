//! The ways in which programs commonly write a value out.

use std::collections::BTreeSet;

use base64ct::{Base64Unpadded, Encoding};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::json;

/// What RFC 3986 has escaped.
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
/// What `encodeURIComponent` escapes.
const COMPONENT: &AsciiSet =
    &RESERVED.remove(b'!').remove(b'*').remove(b'\'').remove(b'(').remove(b')');
/// What Python's `quote` does.
const PATH: &AsciiSet = &RESERVED.remove(b'/');

pub(super) fn spellings(secret: &str) -> BTreeSet<String> {
    // A host's name comes back in lower case.
    let mut all = BTreeSet::from([secret.to_owned(), secret.to_lowercase()]);
    all.extend(in_json(secret).iter().flat_map(|once| [escaped(once), once.clone()]));
    all.extend([RESERVED, COMPONENT, PATH].map(|set| utf8_percent_encode(secret, set).to_string()));
    all.insert(url::form_urlencoded::byte_serialize(secret.as_bytes()).collect());
    let markup = secret.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    all.extend(["&#39;", "&#x27;"].map(|mark| markup.replace('"', "&quot;").replace('\'', mark)));
    all.insert(markup);
    let hex: String = secret.bytes().map(|byte| format!("{byte:02x}")).collect();
    all.extend([hex.to_uppercase(), hex]);
    for standard in (0..3).filter_map(|before| in_base64(secret, before)) {
        all.extend([standard.replace('+', "-").replace('/', "_"), standard]);
    }
    all
}

/// As most writers escape it, and as PHP's, Go's and Python's do.
fn in_json(secret: &str) -> [String; 4] {
    let plain = escaped(secret);
    let with_codes = |has_code: fn(char) -> bool| {
        let spell = |c: char| match has_code(c) {
            true => {
                c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect()
            }
            false => c.to_string(),
        };
        plain.chars().map(spell).collect()
    };
    [
        plain.replace('/', "\\/"),
        with_codes(|c| "<>&".contains(c)),
        with_codes(|c| !c.is_ascii()),
        plain,
    ]
}

fn escaped(text: &str) -> String {
    let quoted = json!(text).to_string();
    quoted.get(1..quoted.len() - 1).unwrap_or_default().into()
}

/// The characters that depend on the secret alone, where this many bytes of a group of three come
/// before it, as a user's name does in a `Basic` header.
fn in_base64(secret: &str, before: usize) -> Option<String> {
    let bytes = [&vec![0; before], secret.as_bytes()].concat();
    let own = (before * 8).div_ceil(6)..bytes.len() * 8 / 6;
    Base64Unpadded::encode_string(&bytes).get(own).map(Into::into)
}
