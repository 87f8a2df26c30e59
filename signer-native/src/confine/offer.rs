//! What confinement this system gives.

use std::{
    env,
    io::{BufRead, BufReader, Write},
    process::Stdio,
    sync::LazyLock,
};

use anyhow::Result;
use toolstamp_verifier::documents::scope::Enforcement;

use super::{Plan, SupervisorReport, platform, protocol::line, supervisor::command};

/// What a tool would be held by here.
pub(crate) struct Offer {
    /// The mechanisms, as an outcome record names them.
    pub(crate) applied: Vec<String>,
    /// What a tool could do all the same. `None` if confinement is whole.
    pub(crate) shortfall: Option<String>,
    enforcement: Enforcement,
}

impl Offer {
    /// What to do about the shortfall.
    pub(crate) fn remedy(&self) -> Option<&'static str> {
        self.shortfall.as_ref().map(|_| platform::remedy(&self.applied))
    }
}

/// Versions and settings would not tell, since a security module or a container may refuse any one
/// step. So the first call confines an init that has no tool to start.
pub(crate) fn offer() -> &'static Offer {
    static OFFER: LazyLock<Offer> = LazyLock::new(|| {
        let report = rehearse(true).and_then(|report| match report {
            SupervisorReport::NoNamespaces => rehearse(false),
            report => Ok(report),
        });
        let cause = match report.unwrap_or_else(SupervisorReport::from) {
            SupervisorReport::Started { confinement, shortfall } => {
                let enforcement =
                    shortfall.as_ref().map_or(Enforcement::Whole, |it| it.enforcement);
                return Offer {
                    applied: confinement,
                    shortfall: shortfall.map(|it| it.words),
                    enforcement,
                };
            }
            SupervisorReport::Failed(cause) => cause,
            _ => "its supervisor ended early".into(),
        };
        Offer {
            applied: Vec::new(),
            shortfall: Some(format!("no tool can be started: {cause}")),
            enforcement: Enforcement::Nothing,
        }
    });
    &OFFER
}

/// Whether this system can hold a tool to all of its reach.
pub(crate) fn available() -> bool {
    offer().shortfall.is_none()
}

/// How much of it this system can.
pub(crate) fn enforcement() -> Enforcement {
    offer().enforcement
}

fn rehearse(namespaces: bool) -> Result<SupervisorReport> {
    let plan =
        Plan { root: "/".into(), temp_parent: env::temp_dir(), namespaces, ..Plan::default() };
    let (mut command, mut socket) = command(plan.mode)?;
    let mut supervisor = command.stdin(Stdio::null()).stdout(Stdio::null()).spawn()?;
    drop(command);
    let mut report = String::new();
    let asked = socket
        .write_all(&line(&plan)?)
        .and_then(|()| BufReader::new(socket).read_line(&mut report));
    supervisor.wait()?;
    asked?;
    Ok(serde_json::from_str(&report)?)
}
