//! Arguments that are likely to lie on either side of what the documents test.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use super::{TRIES, Version, elements};
use crate::{
    base::Digest,
    documents::{
        manifest::{Manifest, TargetKind},
        policy::Rule,
    },
};

/// How many values are tried in one place, and how deep a value is made up.
const MAX_VALUES: usize = 40;
const MAX_DEPTH: usize = 4;

/// By top-level argument, the values to try. `None` leaves it out.
#[derive(Default)]
pub(super) struct Arguments(BTreeMap<String, Vec<Option<Value>>>);

impl Arguments {
    pub(super) fn new(versions: [&Version; 2], tool: &str, rules: &[&Rule]) -> Self {
        let mut found = Self::default();
        let documents = versions.iter().rev().filter_map(|version| version.manifests.get(tool));
        let manifests: Vec<_> = documents.filter_map(|one| Manifest::parse(one).ok()).collect();
        let newest = manifests.first().map(|manifest| &manifest.input_schema);
        let required = elements(newest, "/required");
        for schema in manifests.iter().map(|manifest| &manifest.input_schema) {
            for name in properties(schema).map(|(name, _)| name) {
                found.0.entry(name.clone()).or_default();
            }
        }
        for (name, values) in &mut found.0 {
            values.extend((!required.iter().any(|one| one == name.as_str())).then_some(None));
        }
        for target in manifests.iter().flat_map(|manifest| &manifest.targets) {
            for value in reachable(versions, target.kind) {
                match &target.argument {
                    Some(pointer) => found.add(pointer.steps(), value.into()),
                    None => (target.argument_names().into_iter().zip(value.split('/')))
                        .for_each(|(name, part)| found.add(&[name], part.into())),
                }
            }
        }
        for condition in rules.iter().flat_map(|rule| &rule.when) {
            for value in around(condition.value()) {
                found.add(condition.argument.steps(), value);
            }
        }
        for (name, schema) in manifests.iter().flat_map(|one| properties(&one.input_schema)) {
            for value in fitting(schema, MAX_DEPTH) {
                found.add(std::slice::from_ref(name), value);
            }
        }
        found
    }

    /// Every combination if there are few. Otherwise each argument varies alone, and then all at once.
    pub(super) fn each(&self) -> impl Iterator<Item = Value> {
        let sizes = || self.0.values().map(|values| values.len().max(1));
        let (all, alone) = (sizes().fold(1, usize::saturating_mul), sizes().sum::<usize>());
        (0..all.min(TRIES)).map(move |turn| {
            let (mut rest, mut arguments) = (turn, Map::new());
            for ((name, values), size) in self.0.iter().zip(sizes()) {
                let pick;
                (pick, rest) = if all <= TRIES {
                    (rest % size, rest / size)
                } else if turn < alone {
                    (if rest < size { rest } else { 0 }, rest.wrapping_sub(size))
                } else {
                    let mixed = Digest::of_bytes(format!("{turn} {name}").as_bytes());
                    (mixed.as_bytes().first().map_or(0, |&byte| usize::from(byte)) % size, rest)
                };
                arguments.extend(values.get(pick).cloned().flatten().map(|v| (name.clone(), v)));
            }
            Value::Object(arguments)
        })
    }

    fn add(&mut self, steps: &[String], value: Value) {
        let Some((name, below)) = steps.split_first() else { return };
        let wrap = |inner: Value, step: &String| match step.as_str() {
            "*" | "0" => json!([inner]),
            member => json!({member: inner}),
        };
        let value = Some(below.iter().rev().fold(value, wrap));
        let values = self.0.entry(name.clone()).or_insert_with(|| vec![None]);
        if values.len() < MAX_VALUES && !values.contains(&value) {
            values.push(value);
        }
    }
}

fn properties(schema: &Value) -> impl Iterator<Item = (&String, &Value)> {
    schema.get("properties").and_then(Value::as_object).into_iter().flatten()
}

/// A target for each entry of either scope, those that only one of them has first.
fn reachable(versions: [&Version; 2], kind: TargetKind) -> Vec<String> {
    let [old, new] = versions.map(|version| {
        let lists = ["/allow", "/deny"].map(|list| elements(version.scope.as_ref(), list));
        lists.into_iter().flatten().take(TRIES).collect::<Vec<_>>()
    });
    let mut entries: Vec<_> = new.iter().chain(&old).copied().collect();
    entries.sort_by_cached_key(|entry| old.contains(entry) && new.contains(entry));
    let targets = |entry: &Value| {
        let text = |member: &str| Some(entry.get(member)?.as_str()?.replace("**/", ""));
        let address = || text("cidr")?.split_once('/').map(|(ip, _)| ip.to_owned());
        let port = entry.pointer("/ports/0").map(|port| format!(":{port}")).unwrap_or_default();
        let host = text("host").or_else(address).map(|host| host + &port);
        let scheme = entry.pointer("/schemes/0").and_then(Value::as_str).unwrap_or("https");
        let found = match kind {
            TargetKind::Path => {
                vec![text("path").map(|path| path + "/*"), text("path"), text("glob")]
            }
            TargetKind::Url => vec![host.map(|host| format!("{scheme}://{host}/"))],
            TargetKind::Host => vec![host],
            TargetKind::Name => vec![text("name")],
        };
        found.into_iter().flatten().map(|target| target.replace('*', "example"))
    };
    entries.into_iter().flat_map(targets).take(MAX_VALUES / 2).collect()
}

/// What a condition compares with, and its neighbours.
fn around(value: &Value) -> Vec<Value> {
    match value {
        Value::Array(listed) => listed.iter().take(MAX_VALUES).flat_map(around).collect(),
        Value::String(text) => vec![text.replace('*', "example").into(), "other".into()],
        Value::Bool(_) => vec![true.into(), false.into()],
        _ => match value.as_i64() {
            Some(number) => [0, 1, -1].map(|step| number.saturating_add(step).into()).into(),
            None => vec![value.clone()],
        },
    }
}

/// Values that may fit a schema, the likeliest first.
fn fitting(schema: &Value, depth: usize) -> Vec<Value> {
    let Some(depth) = depth.checked_sub(1) else { return Vec::new() };
    let first = |schema: &Value| fitting(schema, depth).into_iter().next();
    let named = ["const", "default", "minimum", "maximum"].map(|keyword| schema.get(keyword));
    let listed = ["/enum", "/examples"].map(|keyword| elements(Some(schema), keyword));
    let mut found: Vec<Value> = (named.into_iter().flatten().chain(listed.into_iter().flatten()))
        .take(MAX_VALUES)
        .cloned()
        .collect();
    let choices = ["/anyOf", "/oneOf"].map(|keyword| elements(Some(schema), keyword));
    found.extend(choices.into_iter().flatten().filter_map(first));
    let kind = schema.pointer("/type/0").or(schema.get("type")).and_then(Value::as_str);
    found.push(match kind {
        Some("integer" | "number") => 1.into(),
        Some("boolean") => true.into(),
        Some("array") => schema.get("items").and_then(first).into_iter().collect(),
        Some("object") => {
            let members = properties(schema);
            members.filter_map(|(name, one)| Some((name.clone(), first(one)?))).collect()
        }
        _ => "example".into(),
    });
    found
}
