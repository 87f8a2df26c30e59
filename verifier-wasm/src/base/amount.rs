//! A quantity that is added exactly, as money must be.

use std::{fmt, iter::Sum, ops::Add};

use serde::{Deserialize, Serialize};
use serde_json::Value;

const PLACES: usize = 18;
const ONE: u128 = 10_u128.pow(PLACES as u32);

/// A number that is not negative, to 18 decimal places. It is stored as text, which no reader rounds.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
#[cfg_attr(feature = "codegen", derive(ts_rs::TS), ts(type = "string"))]
pub struct Amount(u128);

impl Amount {
    pub(crate) fn whole(count: u64) -> Self {
        Self(u128::from(count) * ONE)
    }

    /// What is left, or nothing.
    pub(crate) fn less(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }

    /// A JSON number as it is written, rounded up. `None` for a negative one, or anything else.
    pub(crate) fn of(value: &Value) -> Option<Self> {
        let fractional = || value.as_f64().filter(|number| *number >= 0.0);
        // A float is shown with the fewest digits that give it back, and with no exponent.
        let written = || fractional()?.abs().to_string().try_into().ok();
        value.as_u64().map(Self::whole).or_else(written)
    }
}

impl Add for Amount {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl Sum for Amount {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        amounts.fold(Self::default(), Add::add)
    }
}

impl TryFrom<String> for Amount {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let (whole, fraction) = text.split_once('.').unwrap_or((&text, ""));
        if whole.is_empty() || !whole.bytes().chain(fraction.bytes()).all(|b| b.is_ascii_digit()) {
            return Err("expected a decimal number");
        }
        let padded = whole.bytes().chain(fraction.bytes().chain([b'0'; PLACES]).take(PLACES));
        let units = padded.fold(0_u128, |sum, digit| {
            sum.saturating_mul(10).saturating_add(u128::from(digit - b'0'))
        });
        let has_more = fraction.bytes().skip(PLACES).any(|digit| digit != b'0');
        Ok(Self(units) + Self(has_more.into()))
    }
}

impl From<Amount> for String {
    fn from(amount: Amount) -> Self {
        amount.to_string()
    }
}

impl fmt::Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = format!("{}.{:0PLACES$}", self.0 / ONE, self.0 % ONE);
        f.write_str(text.trim_end_matches('0').trim_end_matches('.'))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn sums_are_exact_and_never_too_small() {
        let sum = |values: &[Value]| values.iter().map(Amount::of).sum::<Option<Amount>>();
        let shown = |values: &[Value]| sum(values).map(String::from);
        assert_eq!(shown(&[json!(0.1), json!(0.2)]).as_deref(), Some("0.3"));
        assert_eq!(shown(&[json!(100), json!(-0.0)]).as_deref(), Some("100"));
        assert_eq!(shown(&[json!(1e-30)]).as_deref(), Some("0.000000000000000001"));
        assert!(sum(&[json!(1e300), json!(1e300)]) > Some(Amount::whole(u64::MAX)));
        assert_eq!((sum(&[json!(-1)]), sum(&[json!("1")])), (None, None));
    }
}
