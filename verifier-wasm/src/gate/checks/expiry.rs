use super::{Case, Stop};
use crate::{
    documents::{Reason, scope::Scope},
    gate::tool::ValidTool,
};

pub(super) fn check(case: &Case<'_>, tool: &ValidTool, scope: Option<&Scope>) -> Result<(), Stop> {
    let ends = [
        ("manifest", tool.manifest.expires_at),
        ("scope", scope.and_then(|scope| scope.expires_at)),
    ];
    for (document, end) in ends {
        if let Some(end) = end.filter(|end| case.time >= *end) {
            let detail = format!(
                "the {document} expired at {end} and it is now {}; review it, move \"expires_at\" and sign it again",
                case.time
            );
            return Err(Stop::Denied(Reason::Expired, detail));
        }
    }
    Ok(())
}
