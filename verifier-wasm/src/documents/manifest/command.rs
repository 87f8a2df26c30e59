//! Puts arguments into a command so that a value never becomes an option or the program.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::{Manifest, Run, Target, Template};
use crate::base::{
    Invalid,
    json::{MAX_BYTES, canonical},
    text::quoted,
};

/// A manifest's `run.command`, with its placeholders found.
#[derive(Debug, Clone)]
pub(crate) struct CommandLine {
    elements: Vec<Template>,
    /// The schema's defaults, bar those of targets: the scope would not have judged them.
    defaults: BTreeMap<String, Value>,
}

impl CommandLine {
    pub(crate) fn of(manifest: &Manifest) -> Result<Option<Self>, Invalid> {
        let Some(Run::Command(command, _)) = &manifest.run else {
            return Ok(None);
        };
        let declared = declared_arguments(manifest);
        let elements = command.iter().enumerate().map(|(index, text)| {
            element(text, index, &declared)
                .map_err(|problem| Invalid::at(format!("/run/command/{index}"), problem))
        });
        Ok(Some(Self {
            elements: elements.collect::<Result<_, _>>()?,
            defaults: defaults(manifest),
        }))
    }

    /// The arguments that it takes.
    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.elements.iter().flat_map(Template::names)
    }

    /// The argument vector. An absent argument takes its default from the schema.
    pub(crate) fn fill(&self, arguments: &Value) -> Result<Vec<String>, String> {
        let value_of = |name: &str| {
            let given = arguments.get(name).filter(|value| !value.is_null());
            given.or_else(|| self.defaults.get(name)).filter(|value| !value.is_null())
        };
        let mut room = MAX_BYTES;
        let mut command = Vec::new();
        for (index, element) in self.elements.iter().enumerate() {
            let is_whole = element.prefix().is_empty();
            // Leaving out any other element would shift the ones after it into its role.
            let may_go = is_option_value(element) || (is_whole && index + 1 == self.elements.len());
            match element.sole_ending().map(value_of) {
                Some(None) if may_go => {}
                Some(Some(Value::Array(values))) if values.is_empty() && !may_go => {
                    let name = quoted(element.sole_ending().unwrap_or_default());
                    return Err(format!("the argument {name} is an empty list; give a value"));
                }
                Some(Some(Value::Array(values))) if is_whole || may_go => {
                    for value in values {
                        command.push(filled(element, |_| Some(value), &mut room)?);
                    }
                }
                _ => command.push(filled(element, value_of, &mut room)?),
            }
        }
        Ok(command)
    }
}

fn filled<'a>(
    element: &Template,
    value_of: impl Fn(&str) -> Option<&'a Value>,
    room: &mut usize,
) -> Result<String, String> {
    let text = element.fill(|name| {
        let value = value_of(name)
            .ok_or_else(|| format!("the command needs the argument {}; give it", quoted(name)))?;
        let text = value.as_str().map_or_else(|| canonical(value), Into::into);
        if text.contains('\0') {
            return Err(format!("the argument {} holds a NUL character; remove it", quoted(name)));
        }
        *room = (room.checked_sub(text.len() + element.prefix().len()))
            .ok_or("the command line is over the limit of 8 MiB")?;
        Ok(text)
    })?;
    match element.names().next() {
        Some(name) if element.prefix().is_empty() && text.starts_with('-') => Err(format!(
            "the argument {} starts with \"-\", so the program could take it for an option; give another value",
            quoted(name)
        )),
        _ => Ok(text),
    }
}

fn element(text: &str, index: usize, declared: &BTreeSet<String>) -> Result<Template, String> {
    let mut template = Template::parse(text, |name| declared.contains(name));
    // Braces in a longer text may be a script's own, but standing alone they mean an argument.
    let loose = Template::parse(text, is_word);
    let is_plain = loose.prefix().is_empty() || is_option_value(&loose);
    match loose.sole_ending().filter(|name| is_plain && !declared.contains(*name)) {
        Some(_) if declared.is_empty() => template = loose,
        Some(name) => {
            return Err(format!(
                "{{{name}}} is not among the properties of input_schema, so its value would go unchecked; declare it or correct its spelling"
            ));
        }
        None => {}
    }
    if template.names().next().is_none() {
        return Ok(template);
    }
    let prefix = template.prefix();
    if index == 0 {
        Err("an argument cannot choose the program; name the program itself".into())
    } else if prefix.starts_with('-') && !prefix.contains('=') {
        Err("an argument cannot complete an option; write --option={name}, or \"-o\", \"{name}\""
            .into())
    } else {
        Ok(template)
    }
}

/// Whether the element is like `--option={name}`.
fn is_option_value(element: &Template) -> bool {
    element.prefix().starts_with('-') && element.prefix().ends_with('=')
}

fn is_word(name: &str) -> bool {
    name.chars().all(|c| c.is_alphanumeric() || matches!(c, '_' | '-'))
}

fn defaults(manifest: &Manifest) -> BTreeMap<String, Value> {
    let targeted: BTreeSet<_> = manifest.targets.iter().flat_map(Target::argument_names).collect();
    let properties = manifest.input_schema.get("properties").and_then(Value::as_object);
    let others = properties.into_iter().flatten().filter(|(name, _)| !targeted.contains(*name));
    others
        .filter_map(|(name, schema)| Some((name.clone(), schema.get("default")?.clone())))
        .collect()
}

fn declared_arguments(manifest: &Manifest) -> BTreeSet<String> {
    let schema = &manifest.input_schema;
    let properties = schema.get("properties").and_then(Value::as_object).into_iter().flatten();
    let required = schema.get("required").and_then(Value::as_array).into_iter().flatten();
    (properties.map(|(name, _)| name.clone()))
        .chain(required.filter_map(Value::as_str).map(Into::into))
        .chain(manifest.targets.iter().flat_map(|target| target.argument_names()))
        .collect()
}
