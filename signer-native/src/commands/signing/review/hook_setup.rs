//! After a review, the coding agents whose built-in tools are settled get their hooks.

use anyhow::Result;

use super::session::Session;
use crate::{
    adopt::hooks::{HookSetup, settings_file},
    hooks::Client,
    store::project::Project,
    terminal::{self, GOOD, paint},
};

pub(super) fn offer(project: &Project, session: &Session<'_>, is_agreed: bool) -> Result<()> {
    for mut hook_setup in
        HookSetup::all(&project.real_root()?)?.into_iter().filter(HookSetup::is_waiting)
    {
        let client = hook_setup.client;
        // With a hook and no signed manifest, the client could do nothing.
        if session.pending().any(|one| !one.is_tool() || one.server() == Some(client.name())) {
            continue;
        }
        let (file, title) = (settings_file(client), client.title());
        let question = format!("Add hooks to {file}, so that the tools of {title} pass the gate?");
        let is_agreed = is_agreed || (terminal::can_ask() && terminal::confirm(&question)?);
        if !is_agreed {
            terminal::message(format_args!(
                "{file} has no hooks yet; `toolstamp review --switch` adds them."
            ));
            continue;
        }
        hook_setup.install()?;
        let label = paint(GOOD, "hooked   ");
        terminal::result(format_args!("{label} {file}: the tools of {title} now pass the gate"))?;
        terminal::message(match client {
            Client::Codex => {
                "Restart Codex and type /hooks: it skips a hook until you trust it. Its sandbox needs one setting too, which `toolstamp doctor` names."
            }
            Client::Gemini => "Restart Gemini CLI. It runs hooks only in a folder that you trust.",
            Client::Claude => {
                "Restart Claude Code. Its own Bash(...) permissions no longer match, since each command now starts with `toolstamp shell`."
            }
        });
    }
    Ok(())
}
