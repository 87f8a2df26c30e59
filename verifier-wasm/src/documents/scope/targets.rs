//! Finds a call's targets in its arguments, and gives each one spelling.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Resolver, name, network::Address, resolve};
use crate::{
    base::{pointer::Found, text::quoted},
    documents::manifest::{Access, Pointer, Target, TargetKind, Template},
};

/// Both bound the size of a record.
const MAX_TARGETS: usize = 1000;
const MAX_TOTAL_BYTES: usize = 256 << 10;

/// Something that a call would reach, as it is judged and recorded.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "codegen", derive(ts_rs::TS))]
#[non_exhaustive]
pub struct Reached {
    /// What the value names.
    #[serde(rename = "type")]
    pub kind: TargetKind,
    /// A resolved path; a URL's scheme, host and port; a host; or a name. Null if unreadable.
    pub value: Option<String>,
    /// What would be done to a path.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "codegen", ts(optional))]
    pub access: Option<Access>,
    /// The links that a path leads through.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[cfg_attr(feature = "codegen", ts(as = "Option<Vec<String>>", optional))]
    pub via: Vec<String>,
    /// Whether the tool would work inside the folder, and leave the folder itself where it is.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    #[cfg_attr(feature = "codegen", ts(as = "Option<bool>", optional))]
    pub within: bool,
}

/// The targets of one call, up to the first that cannot be read.
#[derive(Debug, Default)]
pub(crate) struct Extracted {
    pub(crate) targets: Vec<Reached>,
    /// Why the last target has no value.
    pub(crate) problem: Option<String>,
    /// What the tool is given for each path as it was spelt, to read or to write.
    resolved: BTreeMap<(String, Option<Access>), String>,
    bytes: usize,
}

pub(crate) fn extract(
    targets: &[Target],
    arguments: &Value,
    resolver: &mut Resolver<'_>,
) -> Extracted {
    let mut found = Extracted::default();
    for target in targets {
        let added = values(target, arguments).and_then(|values| {
            values.iter().try_for_each(|value| found.add(target, value, resolver))
        });
        if let Err(problem) = added {
            found.targets.push(reached(target, None, Vec::new()));
            found.problem = Some(format!("the target {}: {problem}", quoted(&target.source())));
            break;
        }
    }
    found
}

impl Extracted {
    /// The arguments with each path replaced by the one that was judged.
    pub(crate) fn resolved_arguments(&self, targets: &[Target], arguments: &Value) -> Value {
        let mut arguments = arguments.clone();
        for target in targets.iter().filter(|target| target.kind == TargetKind::Path) {
            let judged = |value: &Value| {
                let spelt = value.as_str().or(target.default.as_deref())?;
                Some(self.resolved.get(&(spelt.into(), target.access))?.as_str().into())
            };
            target.argument.iter().for_each(|pointer| pointer.replace(&mut arguments, &judged));
        }
        arguments
    }

    fn add(
        &mut self,
        target: &Target,
        text: &str,
        resolver: &mut Resolver<'_>,
    ) -> Result<(), String> {
        let normal = match target.kind {
            TargetKind::Path => resolve::check_spelling(text).map(|()| text.into()),
            TargetKind::Url => Address::of_url(text).map(|address| address.to_string()),
            TargetKind::Host => Address::of_host(text).map(|address| address.to_string()),
            TargetKind::Name => name::check_spelling(text).map(|()| text.into()),
        };
        let normal = normal.map_err(|problem| format!("{} {problem}", quoted(text)))?;
        if target.kind == TargetKind::Path {
            return self.add_path(target, text, resolver);
        }
        self.push(reached(target, Some(normal), Vec::new()))
    }

    /// Adds every place that a tool could take the path for.
    fn add_path(
        &mut self,
        target: &Target,
        text: &str,
        resolver: &mut Resolver<'_>,
    ) -> Result<(), String> {
        let by_kernel = resolver.follow(text)?;
        // A tool that removes or renames must be given the link, not what lies behind it. One that
        // writes follows it to the other place that is judged here.
        let changes_path = target.access == Some(Access::Write) && !target.within;
        let given =
            by_kernel.named_link.as_ref().filter(|_| changes_path).unwrap_or(&by_kernel.path);
        self.resolved.insert((text.into(), target.access), given.clone());
        let mut readings = vec![by_kernel];
        if text.contains("..") {
            let tidied = resolver.tidy(text)?;
            readings.push(resolver.follow(&tidied)?);
            readings.dedup_by(|a, b| a.path == b.path && a.named_link == b.named_link);
        }
        for reading in readings {
            self.push(reached(target, Some(reading.path), reading.via))?;
            if reading.named_link.is_some() && changes_path {
                self.push(reached(target, reading.named_link, Vec::new()))?;
            }
        }
        Ok(())
    }

    fn push(&mut self, target: Reached) -> Result<(), String> {
        self.bytes += target.value.iter().chain(&target.via).map(String::len).sum::<usize>();
        if self.targets.len() == MAX_TARGETS || self.bytes > MAX_TOTAL_BYTES {
            return Err(format!(
                "the call is over the limit of {MAX_TARGETS} targets or 256 KiB of them; split it"
            ));
        }
        self.targets.push(target);
        Ok(())
    }
}

fn reached(target: &Target, value: Option<String>, via: Vec<String>) -> Reached {
    Reached { kind: target.kind, value, access: target.access, via, within: target.within }
}

fn values(target: &Target, arguments: &Value) -> Result<Vec<String>, String> {
    let given = match (&target.argument, target.parsed_template()) {
        (Some(pointer), _) => selected(pointer, arguments)?,
        (None, Some(template)) => vec![joined(&template, arguments)?],
        (None, None) => vec![None],
    };
    let values = given.into_iter().map(|value| value.or_else(|| target.default.clone()));
    let needed = values.filter(|value| value.is_some() || !target.optional);
    let absent = "it is absent, so what the tool would reach is unknown; give it";
    needed.collect::<Option<_>>().ok_or_else(|| absent.into())
}

fn selected(pointer: &Pointer, arguments: &Value) -> Result<Vec<Option<String>>, String> {
    let text = |found| match found {
        Found::Value(Value::String(text)) => Ok(Some(text.clone())),
        Found::Value(Value::Null) | Found::Absent | Found::Empty => Ok(None),
        Found::Value(_) | Found::Mistyped => Err("expected a string there".into()),
    };
    pointer.select(arguments).into_iter().map(text).collect()
}

fn joined(template: &Template, arguments: &Value) -> Result<Option<String>, String> {
    let part = |name: &str| arguments.get(name).filter(|value| !value.is_null());
    if template.names().next().is_some() && template.names().all(|name| part(name).is_none()) {
        return Ok(None);
    }
    let text = template.fill(|argument| {
        let text = match part(argument) {
            Some(Value::String(text)) => text.clone(),
            Some(Value::Number(number)) if number.is_i64() => number.to_string(),
            _ => return Err(format!("expected a string in the argument {}", quoted(argument))),
        };
        name::check_part(&text).map_err(|problem| format!("{} {problem}", quoted(&text)))?;
        Ok(text)
    })?;
    Ok(Some(text))
}

impl std::fmt::Display for Reached {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let how = self.access.map_or(self.kind.to_string(), |access| access.to_string());
        write!(f, "{how} {}", self.value.as_deref().unwrap_or_default())
    }
}
