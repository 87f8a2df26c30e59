use super::{Case, Stop};
use crate::documents::Reason;

pub(super) fn check(case: &Case<'_>) -> Result<(), Stop> {
    match &case.settings.problem {
        Some(problem) => Err(Stop::Denied(Reason::ConfigInvalid, problem.clone())),
        None => Ok(()),
    }
}
