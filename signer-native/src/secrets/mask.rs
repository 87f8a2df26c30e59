//! Replaces known secrets in text, in JSON and in a stream.

use std::{borrow::Cow, collections::BTreeSet, sync::Arc};

use serde_json::Value;

use super::encodings::spellings;

const MASK: &[u8] = b"[redacted]";
/// `base64` and `xxd -p` break their lines at 60 characters or more. A line break after so many
/// such characters is taken to be one of theirs.
const WRAPPED: usize = 60;

/// A set of secrets. A clone is cheap.
#[derive(Clone, Default)]
pub(crate) struct Masker(Option<Arc<Spellings>>);

#[derive(Clone)]
struct Spellings {
    secrets: BTreeSet<String>,
    by_first_byte: Vec<Vec<Vec<u8>>>,
    longest: usize,
}

/// Masks output that comes in pieces. It holds back only what may be the start of a secret.
pub(crate) struct MaskedStream {
    masker: Masker,
    held: Vec<u8>,
    /// How many characters of base64 came just before what is held.
    column: usize,
}

/// How the start of some text compares with a spelling, from the least reason to mask to the most.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Match {
    None,
    /// It takes up this many bytes.
    Whole(usize),
    /// The text ends before that can be told.
    Undecided,
}

impl Masker {
    pub(crate) const fn new() -> Self {
        Self(None)
    }

    pub(crate) fn add(&mut self, secret: &str) {
        if self.0.as_ref().is_some_and(|known| known.secrets.contains(secret)) {
            return;
        }
        let empty = || {
            let by_first_byte = vec![Vec::new(); 256];
            Spellings { secrets: BTreeSet::new(), by_first_byte, longest: 0 }.into()
        };
        let known = Arc::make_mut(self.0.get_or_insert_with(empty));
        known.secrets.insert(secret.into());
        for spelling in spellings(secret).into_iter().map(String::into_bytes) {
            known.longest = known.longest.max(spelling.len());
            let alike =
                spelling.first().and_then(|&first| known.by_first_byte.get_mut(usize::from(first)));
            alike.into_iter().for_each(|alike| alike.push(spelling.clone()));
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    pub(crate) fn stream(&self) -> MaskedStream {
        MaskedStream { masker: self.clone(), held: Vec::new(), column: 0 }
    }

    pub(crate) fn bytes<'a>(&self, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        if self.0.is_none() {
            return bytes.into();
        }
        let (masked, _) = self.scan(bytes, &mut 0, true);
        if masked == bytes { bytes.into() } else { masked.into() }
    }

    /// For output that was cut off. Its end may be half a secret, and so is dropped whatever it is.
    pub(crate) fn cut_bytes(&self, bytes: &[u8]) -> Vec<u8> {
        let mut masked = self.bytes(bytes).into_owned();
        masked.truncate(masked.len().saturating_sub(self.0.as_ref().map_or(0, |all| all.longest)));
        masked
    }

    pub(crate) fn text<'a>(&self, text: &'a str) -> Cow<'a, str> {
        match self.bytes(text.as_bytes()) {
            Cow::Borrowed(_) => text.into(),
            Cow::Owned(masked) => String::from_utf8_lossy(&masked).into_owned().into(),
        }
    }

    /// JSON stays JSON, however it spells a secret's characters. Anything else is masked as bytes.
    pub(crate) fn json<'a>(&self, message: &'a [u8]) -> Cow<'a, [u8]> {
        match self.0.as_ref().and_then(|_| serde_json::from_slice(message).ok()) {
            Some(mut value) => match self.value(&mut value) {
                true => value.to_string().into_bytes().into(),
                false => message.into(),
            },
            None => self.bytes(message),
        }
    }

    /// Whether it found any.
    fn value(&self, value: &mut Value) -> bool {
        match value {
            Value::String(text) => self.in_place(text),
            Value::Number(number) => {
                let mut digits = number.to_string();
                let found = self.in_place(&mut digits);
                if found {
                    *value = digits.into();
                }
                found
            }
            Value::Array(items) => {
                items.iter_mut().fold(false, |found, item| self.value(item) | found)
            }
            Value::Object(members) => {
                let mut found = false;
                for (mut name, mut member) in std::mem::take(members) {
                    found |= self.in_place(&mut name) | self.value(&mut member);
                    members.insert(name, member);
                }
                found
            }
            Value::Null | Value::Bool(_) => false,
        }
    }

    /// Whether it found any.
    pub(crate) fn in_place(&self, text: &mut String) -> bool {
        let Cow::Owned(masked) = self.text(text) else { return false };
        *text = masked;
        true
    }

    /// What can be passed on, and the rest, which more text must decide.
    fn scan<'a>(
        &self,
        mut rest: &'a [u8],
        column: &mut usize,
        is_last: bool,
    ) -> (Vec<u8>, &'a [u8]) {
        let Some(known) = &self.0 else { return (rest.into(), &[]) };
        let mut masked = Vec::with_capacity(rest.len());
        while let Some(&first) = rest.first() {
            let candidates = known.by_first_byte.get(usize::from(first)).into_iter().flatten();
            let found = candidates.map(|spelling| compare(rest, spelling, *column));
            let length = match found.filter(|one| !is_last || *one != Match::Undecided).max() {
                Some(Match::Undecided) => break,
                Some(Match::Whole(length)) => {
                    masked.extend(MASK);
                    length
                }
                Some(Match::None) | None => {
                    masked.push(first);
                    1
                }
            };
            let (taken, after) = rest.split_at(length);
            (*column, rest) = (taken.iter().fold(*column, |at, &byte| advanced(at, byte)), after);
        }
        (masked, rest)
    }
}

impl MaskedStream {
    /// What can be passed on, now that this piece has come.
    pub(crate) fn push(&mut self, piece: &[u8]) -> Vec<u8> {
        self.held.extend(piece);
        let (masked, rest) = self.masker.scan(&self.held, &mut self.column, false);
        self.held = rest.into();
        masked
    }

    /// What was held back when the stream ended.
    pub(crate) fn finish(mut self) -> Vec<u8> {
        self.masker.scan(&self.held, &mut self.column, true).0
    }
}

fn compare(text: &[u8], spelling: &[u8], mut column: usize) -> Match {
    let mut wanted = spelling;
    for (at, &byte) in text.iter().enumerate() {
        match wanted.split_first() {
            Some((&next, [])) if next == byte => return Match::Whole(at + 1),
            Some((&next, rest)) if next == byte => wanted = rest,
            _ if column >= WRAPPED && matches!(byte, b'\r' | b'\n') => {}
            _ => return Match::None,
        }
        column = advanced(column, byte);
    }
    Match::Undecided
}

/// The column after a byte. One carriage return may stand between a wrapped line and its break.
fn advanced(column: usize, byte: u8) -> usize {
    match byte {
        b'\r' if column >= WRAPPED && column != usize::MAX => usize::MAX,
        b'+' | b'/' | b'-' | b'_' => column.wrapping_add(1),
        _ if byte.is_ascii_alphanumeric() => column.wrapping_add(1),
        _ => 0,
    }
}

#[cfg(test)]
mod tests {
    use base64ct::{Base64, Encoding};

    use super::*;

    const SECRET: &str = "s3/cr\"et+é&Value?~>9";

    fn masker() -> Masker {
        let mut masker = Masker::new();
        masker.add(SECRET);
        masker
    }

    #[test]
    fn a_secret_is_masked_wherever_the_pieces_are_cut() {
        let text = format!("s3/c {SECRET}{SECRET} s3/");
        for size in 1..=text.len() {
            let mut stream = masker().stream();
            let mut seen: Vec<u8> =
                text.as_bytes().chunks(size).flat_map(|piece| stream.push(piece)).collect();
            seen.extend(stream.finish());
            assert_eq!(seen, b"s3/c [redacted][redacted] s3/", "{size}");
        }
    }

    #[test]
    fn a_whole_line_is_not_held_back() {
        assert_eq!(masker().stream().push(b"ends in s3\n"), b"ends in s3\n");
    }

    #[test]
    fn base64_is_masked_at_every_offset_and_across_its_line_breaks() {
        for (before, end) in (0..120).zip(["\n", "\r\n"].into_iter().cycle()) {
            let encoded =
                Base64::encode_string(format!("{}{SECRET}\n", "x".repeat(before)).as_bytes());
            let lines: Vec<_> = encoded.as_bytes().chunks(76).collect();
            let masked = masker().bytes(&lines.join(end.as_bytes())).into_owned();
            assert!(String::from_utf8_lossy(&masked).contains("[redacted]"), "{before}");
        }
    }

    #[test]
    fn the_usual_escapes_are_masked() {
        for spelt in [
            r#"s3\/cr\"et+é&Value?~>9"#,
            r#"s3/cr\"et+\u00e9&Value?~>9"#,
            r#"s3/cr\"et+é\u0026Value?~\u003e9"#,
            r#"s3/cr\\\"et+é&Value?~>9"#,
            "s3%2Fcr%22et%2B%C3%A9%26Value%3F~%3E9",
            "s3/cr&quot;et+é&amp;Value?~&gt;9",
            "73332f63722265742bc3a92656616c75653f7e3e39",
        ] {
            assert_eq!(masker().text(&format!("({spelt})")), "([redacted])");
        }
    }

    #[test]
    fn json_stays_json() {
        let message = br#"{"a": ["\u00733/cr\"et+\u00e9&Value?~>9!"]}"#;
        assert_eq!(&*masker().json(message), br#"{"a":["[redacted]!"]}"#);
    }
}
