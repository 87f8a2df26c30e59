use std::collections::BTreeSet;

use super::Stop;
use crate::documents::{
    Reason,
    manifest::Endpoint,
    scope::{Enforced, Reached, Resolver, Scope},
};

/// Gives the labels that the targets bring.
pub(in crate::gate) fn check(
    scope: Option<&Scope>,
    targets: &[Reached],
    enforced: Enforced<'_>,
    resolver: &mut Resolver<'_>,
) -> Result<BTreeSet<String>, String> {
    let judged = match scope {
        Some(scope) => scope.judge(targets, enforced, resolver),
        None if targets.is_empty() => Ok(()),
        None => Err(
            "the project has no scope, so every target is outside it; write and sign .toolstamp/scope.json".into(),
        ),
    };
    judged?;
    Ok(scope.map(|scope| scope.labels(targets, resolver)).unwrap_or_default())
}

/// This needs no arguments, so a server that is denied is not even asked for its tools.
pub(super) fn server(scope: &Scope, endpoint: &Endpoint) -> Result<(), Stop> {
    let judged = scope.judge_server(endpoint.origin().as_str());
    judged.map_err(|detail| Stop::Denied(Reason::OutOfScope, detail))
}
