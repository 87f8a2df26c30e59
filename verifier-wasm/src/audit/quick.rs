//! Reads a line straight into its kind of record. Left to itself, serde first copies the whole line
//! into a tree to find `kind`, which is the largest single cost of an audit.

use std::marker::PhantomData;

use serde::{
    Deserialize, Deserializer as _,
    de::{
        DeserializeSeed, Error, MapAccess, Visitor,
        value::{BorrowedStrDeserializer, MapAccessDeserializer},
    },
};

use crate::documents::record::Record;

/// A well-formed decision or outcome. Whatever else a line may be is left to [`Record`] to say.
pub(super) fn record(line: &[u8]) -> Option<Record> {
    let line = str::from_utf8(line).ok()?;
    // This is only a guess, which the reading bears out: members are written in order of name.
    if line.starts_with("{\"agent\"") {
        of_kind(line, "toolstamp/decision/v1").map(Record::Decision)
    } else {
        of_kind(line, "toolstamp/outcome/v1").map(Record::Outcome)
    }
}

fn of_kind<'de, T: Deserialize<'de>>(line: &'de str, kind: &'static str) -> Option<T> {
    let mut parser = serde_json::Deserializer::from_str(line);
    let record = parser.deserialize_map(OfKind(kind, PhantomData)).ok()?;
    parser.end().ok().map(|()| record)
}

struct OfKind<T>(&'static str, PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for OfKind<T> {
    type Value = T;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.0)
    }

    fn visit_map<A: MapAccess<'de>>(self, members: A) -> Result<T, A::Error> {
        T::deserialize(MapAccessDeserializer::new(Untagged { members, awaited: Some(self.0) }))
    }
}

/// The members other than `kind`, which must come once, with the awaited value.
struct Untagged<A> {
    members: A,
    awaited: Option<&'static str>,
}

impl<'de, A: MapAccess<'de>> MapAccess<'de> for Untagged<A> {
    type Error = A::Error;

    fn next_key_seed<K: DeserializeSeed<'de>>(
        &mut self,
        seed: K,
    ) -> Result<Option<K::Value>, A::Error> {
        loop {
            match self.members.next_key::<&str>()? {
                Some("kind") => {
                    if self.awaited.take() != Some(self.members.next_value::<&str>()?) {
                        return Err(Error::custom("another kind"));
                    }
                }
                Some(name) => {
                    return seed.deserialize(BorrowedStrDeserializer::new(name)).map(Some);
                }
                None if self.awaited.is_some() => return Err(Error::missing_field("kind")),
                None => return Ok(None),
            }
        }
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, A::Error> {
        self.members.next_value_seed(seed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SAMPLE: &str = include_str!("../../../www/sample/evidence.jsonl");

    #[test]
    fn it_reads_what_the_general_reader_does_and_takes_no_other_kind() {
        let lines: Vec<_> = SAMPLE.lines().filter(|line| line.starts_with('{')).collect();
        assert!(lines.len() > 100);
        for line in lines {
            assert_eq!(record(line.as_bytes()), Some(serde_json::from_str(line).unwrap()));
            for other in [
                line.replace("/v1\"", "/v2\""),
                line.replace("\"kind\"", "\"sort\""),
                line.replace("\"kind\"", "\"kind\":\"toolstamp/decision/v1\",\"kind\""),
                line.replace("\"seq\"", "\"seq\":0,\"seq\""),
                format!("{line}{{}}"),
            ] {
                assert_eq!(record(other.as_bytes()), None, "{other}");
            }
        }
    }
}
