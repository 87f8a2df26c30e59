//! A JSON number as the decimal that it is written as, in which 0.07 is 7 times 0.01.

use serde_json::{Number, Value, json};

use super::json::{MAX_INTEGER, rounded};

/// `units` divided by ten to the power of `places`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Decimal {
    pub(crate) units: i128,
    pub(crate) places: i16,
}

impl Decimal {
    /// A double counts as the shortest decimal that gives it back.
    pub(crate) fn of(number: &Number) -> Option<Self> {
        if let Some(units) = number.as_i128() {
            return Some(Self { units, places: 0 });
        }
        let mut buffer = ryu_js::Buffer::new();
        let text = buffer.format_finite(number.as_f64()?);
        let (digits, exponent) = text.split_once('e').unwrap_or((text, "0"));
        let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
        let places = i16::try_from(fraction.len()).ok()? - exponent.parse::<i16>().ok()?;
        Some(Self { units: format!("{whole}{fraction}").parse().ok()?, places })
    }

    pub(crate) fn number(self) -> Option<Number> {
        let whole = Number::from_i128(self.units).filter(|_| self.places == 0);
        let text = || format!("{}e{}", self.units, -i32::from(self.places));
        whole.or_else(|| Number::from_f64(text().parse().ok()?))
    }

    pub(crate) fn is_multiple_of(self, unit: Self) -> bool {
        let (units, divisor) = (self.units.unsigned_abs(), unit.units.unsigned_abs());
        let shift = i32::from(unit.places) - i32::from(self.places);
        if shift < 0 {
            let divisor =
                10_u128.checked_pow(shift.unsigned_abs()).and_then(|p| p.checked_mul(divisor));
            return divisor.map_or(units == 0, |divisor| units.is_multiple_of(divisor));
        }
        // A divisor has under 128 factors of 2 or 5, so more zeros change nothing.
        let times_ten = |rest: u128, _| rest.checked_mul(10)?.checked_rem(divisor);
        units.checked_rem(divisor).and_then(|rest| (0..shift.min(128)).try_fold(rest, times_ten))
            == Some(0)
    }
}

/// A number as a signed document holds it: a small integer as it is, and any other in units.
pub(crate) fn stored(number: &Value) -> Value {
    let small = |whole: i128| {
        i64::try_from(whole).ok().filter(|n| (-MAX_INTEGER..=MAX_INTEGER).contains(n))
    };
    let number = if number.is_f64() { rounded(number) } else { number.clone() };
    match number.as_number().and_then(Decimal::of) {
        Some(Decimal { units, places }) if places != 0 || small(units).is_none() => {
            let units = small(units).map_or_else(|| json!(units.to_string()), Into::into);
            json!({"$units": units, "$places": places})
        }
        _ => number,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_multiple_is_one_in_decimal() {
        let is_multiple = |number: &str, unit: &str| {
            let [number, unit] =
                [number, unit].map(|text| Decimal::of(&text.parse().unwrap()).unwrap());
            number.is_multiple_of(unit)
        };
        for (number, unit) in
            [("0.07", "0.01"), ("-19.99", "0.01"), ("0", "1e300"), ("1e308", "0.5"), ("9", "1.5")]
        {
            assert!(is_multiple(number, unit), "{number} {unit}");
        }
        for (number, unit) in
            [("0.075", "0.01"), ("1e308", "0.123456789"), ("1e-300", "1"), ("35", "1.5")]
        {
            assert!(!is_multiple(number, unit), "{number} {unit}");
        }
    }
}
