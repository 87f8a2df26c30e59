//! A review's last step: the clients whose servers are settled are pointed at the gateway.

use anyhow::Result;
use toolstamp_verifier::text::visible;

use super::desk::Desk;
use crate::{
    adopt::{Config, GATEWAY, Handover},
    confine::find_program,
    dispatch::Gatehouse,
    store::project::Project,
    terminal::{self, GOOD, paint},
};

pub(super) fn offer(project: &Project, desk: &Desk<'_>, is_agreed: bool) -> Result<()> {
    let root = project.real_root()?;
    if desk.pending().any(|document| !document.is_tool()) {
        return Ok(());
    }
    for mut handover in Handover::all(&root)?.into_iter().filter(Handover::is_waiting) {
        if !handover.file.exists() {
            continue;
        }
        let config = Config::read(&handover.file, &root)?;
        let is_settled = |prefix: &str| desk.pending().all(|tool| tool.server() != Some(prefix));
        let file = config.shown();
        for name in handover.outdated(&config) {
            terminal::warning(format_args!(
                "{name} has changed in {file} since it was drafted; run `toolstamp adopt` again"
            ));
        }
        let ready = handover.ready(&config, is_settled);
        if ready.is_empty() {
            continue;
        }
        // A gateway that could not start would leave the client with no tools.
        let offers = Gatehouse::open(project)?
            .keeper()
            .offers(&handover.agent)
            .map_err(anyhow::Error::msg)?;
        let names = visible(&ready.join(", ")).into_owned();
        let question = format!("Point {file} at the gateway, in the place of {names}?");
        if !is_agreed && !(terminal::can_ask() && terminal::confirm(&question)?) {
            terminal::message(format_args!(
                "{file} still starts {names} itself; `toolstamp review --switch` points it at the gateway."
            ));
            continue;
        }
        handover.switch(&config, &ready)?;
        terminal::result(format_args!(
            "{} {file}: the gateway now serves {names}",
            paint(GOOD, "switched ")
        ))?;
        let withheld = offers.iter().filter(|(_, offer)| offer.is_err()).count();
        if withheld > 0 {
            terminal::warning(format_args!(
                "{withheld} of {} tools are withheld; `toolstamp doctor` says why",
                offers.len()
            ));
        }
        if config.in_project().is_some() && find_program(GATEWAY, &root).is_err() {
            terminal::warning(format_args!(
                "toolstamp is not on PATH, so {file} names it by a path of this machine"
            ));
        }
        terminal::message(format_args!(
            "Restart {}. `toolstamp doctor` checks the result, and `toolstamp adopt --undo` takes it back.",
            config.client
        ));
    }
    Ok(())
}
