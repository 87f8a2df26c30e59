//! Instants, read and written as RFC 3339.

use std::{fmt, str::FromStr};

use jiff_core::{Timestamp, civil::DateTime, tz::Offset};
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
        has_rfc_3339_shape(text)
            .then(|| read(text))
            .flatten()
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

/// Reads text of that shape. A leap second counts as the one before it.
fn read(text: &str) -> Option<Timestamp> {
    let number = |text: &str, from: usize, to: usize| text.get(from..to)?.parse::<i32>().ok();
    let field = |at: usize| i8::try_from(number(text, at, at + 2)?).ok();
    let rest = text.get(19..)?.trim_start_matches('.');
    let zone = rest.trim_start_matches(|c: char| c.is_ascii_digit());
    let digits = rest.strip_suffix(zone).filter(|digits| digits.len() <= 9)?;
    let nanoseconds = number(&format!("{digits:0<9}"), 0, 9)?;
    let ahead = match zone.len() {
        1 => 0,
        _ => number(zone, 1, 3)? * 3600 + number(zone, 4, 6).filter(|minutes| *minutes < 60)? * 60,
    };
    let offset = Offset::from_seconds(if zone.starts_with('-') { -ahead } else { ahead }).ok()?;
    let (year, second) = (number(text, 0, 4)?.try_into().ok()?, field(17).filter(|s| *s <= 60)?);
    let moment = DateTime::new(
        year,
        field(5)?,
        field(8)?,
        field(11)?,
        field(14)?,
        second.min(59),
        nanoseconds,
    );
    moment.ok()?.to_timestamp(offset).ok()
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
        let moment = self.0.to_datetime(Offset::UTC);
        let (date, time) = (moment.date(), moment.time());
        // An offset can take the first day of the year 0 back into the year before.
        let width = if date.year() < 0 { 7 } else { 4 };
        write!(f, "{:0width$}-{:02}-{:02}", date.year(), date.month(), date.day())?;
        write!(f, "T{:02}:{:02}:{:02}", time.hour(), time.minute(), time.second())?;
        let fraction = format!(".{:09}", time.subsec_nanosecond());
        write!(f, "{}Z", fraction.trim_end_matches('0').trim_end_matches('.'))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_read_and_written_as_jiff_does() {
        let (mut random, mut valid) = (fastrand::Rng::with_seed(3339), 0);
        for _ in 0..20_000 {
            let year = random.choice([0, 1, 1969, 2024, 2100, 9999]).unwrap();
            let [month, day, hour, minute, second, hours, minutes] =
                [13, 32, 24, 60, 61, 26, 60].map(|most| random.u8(0..=most));
            let fraction =
                random.choice(["", ".0", ".5", ".120", ".000000001", ".1234567891"]).unwrap();
            let zone = random.choice(["Z", "z", "+", "-"]).unwrap();
            let offset = if "+-".contains(zone) {
                format!("{hours:02}:{minutes:02}")
            } else {
                String::new()
            };
            let text = format!(
                "{year:04}-{month:02}-{day:02}T{hour:02}:{minute:02}:{second:02}{fraction}{zone}{offset}"
            );
            let due =
                text.parse::<jiff::Timestamp>().ok().map(|t| (t.to_string(), t.as_millisecond()));
            assert_eq!(
                text.parse::<Time>().ok().map(|t| (t.to_string(), t.unix_ms())),
                due,
                "{text}"
            );
            valid += usize::from(due.is_some());
        }
        assert!(valid > 5000, "{valid}");
    }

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
