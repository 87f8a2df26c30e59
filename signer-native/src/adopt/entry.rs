//! One server, as the clients write it down. Their members differ little, and do not clash.

use std::collections::BTreeMap;

use anyhow::{Result, anyhow};
use serde::Deserialize;
use serde_json::{Map, Value};

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Entry {
    pub(super) command: Option<String>,
    pub(super) args: Vec<Value>,
    pub(super) env: Map<String, Value>,
    /// The variables that Codex passes on from its own environment.
    pub(super) env_vars: Vec<Value>,
    #[serde(rename = "envFile")]
    pub(super) env_file: Option<String>,
    pub(super) cwd: Option<String>,
    #[serde(alias = "httpUrl", alias = "serverUrl")]
    pub(super) url: Option<String>,
    #[serde(rename = "includeTools", alias = "enabled_tools")]
    pub(super) only_tools: Option<Vec<String>>,
    #[serde(rename = "excludeTools", alias = "disabled_tools", alias = "disabledTools")]
    pub(super) not_tools: Vec<String>,
    disabled: bool,
    enabled: Option<bool>,
    #[serde(flatten)]
    pub(super) others: BTreeMap<String, Value>,
}

impl Entry {
    pub(super) fn read(written: &Value) -> Result<Self> {
        // The parser's own message repeats the value, which may hold a secret.
        Self::deserialize(written).map_err(|_| {
            let is_wrong = |(name, value): &(&String, &Value)| {
                Self::deserialize(serde_json::json!({*name: value})).is_err()
            };
            match written.as_object().and_then(|members| members.iter().find(is_wrong)) {
                Some((name, _)) => anyhow!("its {name} has the wrong type; correct it"),
                None => anyhow!("it is not one server's entry; correct it"),
            }
        })
    }

    pub(super) fn is_off(&self) -> bool {
        self.disabled || self.enabled == Some(false)
    }

    pub(super) fn arguments(&self) -> impl Iterator<Item = String> {
        self.args.iter().map(text)
    }

    /// A null takes a variable away.
    pub(super) fn variables(&self) -> impl Iterator<Item = (&str, String)> {
        let set = self.env.iter().filter(|(_, value)| !value.is_null());
        set.map(|(name, value)| (name.as_str(), text(value)))
    }

    pub(super) fn inherited(&self) -> impl Iterator<Item = &str> {
        self.env_vars.iter().filter_map(|one| one.get("name").unwrap_or(one).as_str())
    }
}

/// Some clients take a number or a truth value where text is meant.
fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}
