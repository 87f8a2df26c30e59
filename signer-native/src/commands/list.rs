use anyhow::{Error, Result};
use toolstamp_verifier::text::{quoted, visible};

use super::ExitStatus;
use crate::{
    dispatch::{Driver, Withheld},
    store::project::Project,
    terminal,
};

/// List the tools that an agent may be shown
///
/// Standard error says which tools are withheld, and why.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  toolstamp list --agent dev")]
pub(super) struct List {
    /// Whose tools to list
    #[arg(long)]
    agent: String,
    /// Print each verified manifest as one line of JSON
    #[arg(long)]
    json: bool,
}

impl List {
    pub(super) fn run(self, project: &Project) -> Result<ExitStatus> {
        let offers = Driver::open(project)?.keeper().clearances(&self.agent).map_err(Error::msg)?;
        let offered =
            || offers.iter().filter_map(|(_, offer)| Some(offer.as_ref().ok()?.manifest()));
        let width = offered().map(|tool| tool.name.len()).max().unwrap_or_default();
        for tool in offered() {
            if self.json {
                terminal::json(&**tool)?;
            } else {
                let summary = visible(tool.description.trim().lines().next().unwrap_or_default());
                let tier = tool.risk_tier.to_string();
                terminal::result(format_args!("{:width$}  {tier:8}  {summary}", tool.name))?;
            }
        }
        let denied = offers.iter().filter_map(|(name, offer)| Some((name, offer.as_ref().err()?)));
        Withheld::report(
            &denied.map(|(name, why)| Withheld::denied(name, why)).collect::<Vec<_>>(),
        );
        if offered().next().is_none() {
            terminal::message(format_args!(
                "The agent {} may call no tool; `toolstamp check TOOL --agent NAME` says why.",
                quoted(&self.agent)
            ));
        }
        Ok(ExitStatus::Fine)
    }
}
