use super::Stop;
use crate::documents::{
    Reason,
    scope::{Enforced, Reached, Resolver, Scope},
};

pub(in crate::gate) fn check(
    scope: Option<&Scope>,
    targets: &[Reached],
    enforced: Enforced<'_>,
    resolver: &mut Resolver<'_>,
) -> Result<(), Stop> {
    let judged = match scope {
        Some(scope) => scope.judge(targets, enforced, resolver),
        None if targets.is_empty() => Ok(()),
        None => Err(
            "the project has no scope, so every target is outside it; write and sign .toolstamp/scope.json".into(),
        ),
    };
    judged.map_err(|detail| Stop::Denied(Reason::OutOfScope, detail))
}
