//! How a manifest, which holds only integers, stores the other numbers of a schema.
//!
//! 0.25 is `{"$units": 25, "$places": 2}`: 25 units of the second decimal place. Units that are
//! too many for a document's integer are written as text.

use serde_json::{Number, Value};

use crate::base::decimal::{Decimal, stored};

/// The members that may hold such numbers.
const MEMBERS: [&str; 3] = ["input_schema", "output_schema", "annotations"];

/// The value with each number that a document cannot hold in its stored form.
pub fn store_fractions(value: &Value) -> Value {
    map(value, &|value| value.is_number().then(|| stored(value)))
}

/// A manifest with the numbers that its stored forms stand for.
pub(crate) fn with_fractions(manifest: &Value) -> Value {
    let mut manifest = manifest.clone();
    for name in MEMBERS {
        if let Some(member) = manifest.get_mut(name) {
            *member = map(member, &|value| stored_number(value).map(Into::into));
        }
    }
    manifest
}

/// The number that this value is the stored form of.
pub(crate) fn stored_number(value: &Value) -> Option<Number> {
    let members = value.as_object().filter(|members| members.len() == 2)?;
    let (units, places) = (members.get("$units")?, members.get("$places")?.as_i64()?);
    let units = units.as_i64().map(i128::from).or_else(|| units.as_str()?.parse().ok())?;
    Decimal { units, places: places.try_into().ok()? }.number()
}

fn map(value: &Value, replace: &dyn Fn(&Value) -> Option<Value>) -> Value {
    replace(value).unwrap_or_else(|| match value {
        Value::Array(elements) => elements.iter().map(|one| map(one, replace)).collect(),
        Value::Object(members) => {
            members.iter().map(|(name, one)| (name, map(one, replace))).collect()
        }
        _ => value.clone(),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::documents::form::integers_only;

    #[test]
    fn every_number_comes_back_as_it_was() {
        assert_eq!(store_fractions(&json!([0.25, 2.0])), json!([{"$units": 25, "$places": 2}, 2]));
        let mut random = fastrand::Rng::with_seed(22);
        let doubles = (0..2000).map(|_| f64::from_bits(random.u64(..)));
        let doubles = doubles.filter(|double| double.is_finite()).map(|double| json!(double));
        let edges = json!([0.1 + 0.2, -1e-7, 5e-324, f64::MAX, i64::MIN, u64::MAX, 1u64 << 53]);
        for number in doubles.chain(edges.as_array().unwrap().clone()) {
            let stored = json!({"input_schema": store_fractions(&number)});
            integers_only(&stored).unwrap();
            crate::json::read(stored.to_string().as_bytes()).unwrap();
            let back = &with_fractions(&stored)["input_schema"];
            assert_eq!(back.as_f64(), number.as_f64());
            assert!(number.is_f64() || *back == number, "{number}");
        }
    }
}
