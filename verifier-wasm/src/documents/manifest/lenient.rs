//! Members that the first release left unread. A manifest that it accepted stays valid, so what
//! does not fit is passed over here, and `lint` names it.

use serde::{Deserialize, Deserializer, de::DeserializeOwned};
use serde_json::Value;

/// The elements of a list that fit, or a single value in place of a list.
pub(super) fn list<'de, D: Deserializer<'de>, T: DeserializeOwned>(
    given: D,
) -> Result<Vec<T>, D::Error> {
    let elements = match Value::deserialize(given)? {
        Value::Array(elements) => elements,
        single => vec![single],
    };
    Ok(elements.iter().filter_map(|element| T::deserialize(element).ok()).collect())
}
