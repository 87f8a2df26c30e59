//! Which arguments name a path, URL, host or name.

use serde::{Deserialize, Serialize};

use super::{Pointer, Template};

/// An argument, or a join of arguments, that the scope must allow.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[cfg_attr(feature = "codegen", derive(ts_rs::TS, schemars::JsonSchema), ts(optional_fields))]
#[non_exhaustive]
pub struct Target {
    /// A JSON pointer into the arguments, in which `*` stands for every element.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub argument: Option<Pointer>,
    /// Instead of `argument`, a name made of top-level arguments, such as `{owner}/{repo}`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub template: Option<String>,
    /// What the value names.
    #[serde(rename = "type")]
    pub kind: TargetKind,
    /// What the tool does to a path.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub access: Option<Access>,
    /// The value that is judged when the argument is absent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub default: Option<String>,
    /// Whether an absent argument means that the tool reaches nothing.
    #[serde(default)]
    pub optional: bool,
    /// Whether the tool works inside this folder, as git does in a repository. If the tool is
    /// confined, the folder may then hold denied and protected paths.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    #[cfg_attr(feature = "codegen", ts(as = "Option<bool>", optional))]
    pub within: bool,
}

/// What a target's value names.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[cfg_attr(feature = "codegen", derive(ts_rs::TS, schemars::JsonSchema))]
pub enum TargetKind {
    /// A file or folder.
    Path,
    /// An absolute URL.
    Url,
    /// A host name or IP address, with or without a port.
    Host,
    /// Anything else, such as a repository.
    Name,
}

/// What may be done to a path.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[cfg_attr(feature = "codegen", derive(ts_rs::TS, schemars::JsonSchema))]
pub enum Access {
    /// Reading.
    Read,
    /// Reading, creating, changing and deleting.
    Write,
}

display_as_serialized!(TargetKind, Access);

impl Target {
    /// The pointer or the template, as the manifest spells it.
    pub fn source(&self) -> String {
        let pointer = self.argument.as_ref().map(Pointer::to_string);
        pointer.or_else(|| self.template.clone()).unwrap_or_default()
    }

    /// The top-level arguments that the target reads.
    pub fn argument_names(&self) -> Vec<String> {
        match (&self.argument, self.parsed_template()) {
            (Some(pointer), _) => pointer.steps().iter().take(1).cloned().collect(),
            (None, template) => template.iter().flat_map(Template::names).map(Into::into).collect(),
        }
    }

    pub(crate) fn parsed_template(&self) -> Option<Template> {
        self.template.as_ref().map(|text| Template::parse(text, |_| true))
    }

    pub(super) fn check(&self) -> Result<(), &'static str> {
        let is_path = self.kind == TargetKind::Path;
        if self.argument.is_some() == self.template.is_some() {
            Err("give either \"argument\" or \"template\"")
        } else if self.template.is_some() && self.kind != TargetKind::Name {
            Err("only a target of type \"name\" can have a \"template\"; use \"argument\"")
        } else if is_path && self.access.is_none() {
            Err("a path needs \"access\": \"read\" or \"write\"")
        } else if !is_path && self.access.is_some() {
            Err("only a path has \"access\"; remove it")
        } else if !is_path && self.within {
            Err("only a path has \"within\"; remove it")
        } else {
            Ok(())
        }
    }
}
