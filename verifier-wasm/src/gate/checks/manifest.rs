use super::{Case, Stop};
use crate::{
    base::text::{quoted, visible},
    documents::Reason,
    gate::tool::{State, Tool, ValidTool},
};

pub(super) fn find<'a>(case: &Case<'a>) -> Result<&'a Tool, Stop> {
    match case.tool {
        Some(Tool { state: State::Unreadable(cause), .. }) => {
            Err(Stop::Denied(Reason::ConfigInvalid, visible(cause).into()))
        }
        Some(tool) => Ok(tool),
        None => Err(Stop::Denied(
            Reason::UnknownTool,
            format!(
                "no manifest is called {}; choose a listed tool, or add and sign a manifest of that name",
                quoted(case.name)
            ),
        )),
    }
}

pub(super) fn check<'a>(case: &Case<'_>, filed: &'a Tool) -> Result<&'a ValidTool, Stop> {
    let problem = match &filed.state {
        State::Valid(tool) => return Ok(tool),
        State::Invalid(invalid) => invalid.to_string(),
        State::Unreadable(_) | State::Unverified(_) => "it is not verified".into(),
    };
    let detail = format!("the manifest {} is invalid: {problem}", quoted(case.name));
    Err(Stop::Denied(Reason::ManifestInvalid, detail))
}
