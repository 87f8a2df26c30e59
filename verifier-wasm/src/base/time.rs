//! Instants, read and written as RFC 3339.

use std::{fmt, str::FromStr};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// An instant. The verifier has no clock: the host says what time it is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
#[cfg_attr(feature = "codegen", derive(ts_rs::TS, schemars::JsonSchema), ts(type = "string"))]
#[cfg_attr(feature = "codegen", schemars(extend("format" = "date-time")))]
pub struct Time(Timestamp);

impl Time {
    /// The instant this long after 1970 began. `None` before then, or after the year 9999.
    pub fn from_unix_ms(milliseconds: i64) -> Option<Self> {
        Timestamp::from_millisecond(milliseconds).ok().filter(|_| milliseconds >= 0).map(Self)
    }

    /// The same for a clock's reading, which is taken to the nearest instant that there is.
    pub fn nearest(milliseconds: i64) -> Self {
        Self(Timestamp::from_millisecond(milliseconds.max(0)).unwrap_or(Timestamp::MAX))
    }

    /// Milliseconds since 1970 began.
    pub fn unix_ms(self) -> i64 {
        self.0.as_millisecond()
    }
}

impl FromStr for Time {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.parse()
            .ok()
            .filter(|_| has_rfc_3339_shape(text))
            .map(Self)
            .ok_or("expected an RFC 3339 time such as \"2030-01-01T00:00:00Z\"")
    }
}

/// The parser also takes the wider ISO 8601, which a verifier in another language would refuse.
fn has_rfc_3339_shape(text: &str) -> bool {
    let shape = text.replace(|c: char| c.is_ascii_digit(), "0").to_ascii_uppercase();
    shape.strip_prefix("0000-00-00T00:00:00").is_some_and(|rest| {
        let offset = rest.strip_prefix(".0").map_or(rest, |digits| digits.trim_start_matches('0'));
        matches!(offset, "Z" | "+00:00" | "-00:00")
    })
}

impl TryFrom<String> for Time {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl From<Time> for String {
    fn from(time: Time) -> Self {
        time.to_string()
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_rfc_3339_is_read() {
        for text in
            ["2030-01-01T00:00:00Z", "2030-01-01t01:00:00.000+01:00", "2029-12-31T23:00:00-01:00"]
        {
            assert_eq!(text.parse::<Time>().unwrap().to_string(), "2030-01-01T00:00:00Z");
        }
        for text in [
            "2030-01-01",
            "2030-01-01T00:00Z",
            "20300101T000000Z",
            "2030-02-30T00:00:00Z",
            "2030-01-01T00:00:00Z[UTC]",
        ] {
            assert!(text.parse::<Time>().is_err(), "{text}");
        }
    }
}
