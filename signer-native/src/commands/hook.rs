use std::{env, io, process, thread, time::Duration};

use anyhow::Result;

use super::ExitStatus;
use crate::{
    hooks::{self, Client, Event},
    store::project::Project,
    terminal,
};

/// Well within the time after which a client gives up on a hook, and runs the tool.
const PATIENCE: Duration = Duration::from_secs(30);

/// Answer one event of a coding agent's hooks, read from standard input
///
/// `toolstamp adopt --hooks CLIENT` sets the client up to run this. The project is the nearest
/// folder that has .toolstamp/. A failure exits with status 2, which every client takes as "block".
#[derive(clap::Args)]
#[command(after_help = "Example:\n  toolstamp hook claude --agent dev < event.json")]
pub(super) struct Hook {
    /// The client that sends the event
    client: Client,
    /// The agent that its calls are made as
    #[arg(long)]
    agent: String,
    /// Let a call that the policy allows run without Claude Code's own prompt
    #[arg(long)]
    skip_prompts: bool,
}

/// Run a shell command that a hook has let through, confined
#[derive(clap::Args)]
pub(super) struct Shell {
    /// What the hook holds the command under
    key: String,
    /// Leave a link to the directory that the command ends in
    #[arg(long)]
    mark: bool,
    /// The command
    #[arg(last = true, required = true)]
    command: String,
}

impl Hook {
    pub(super) fn run(self, project: &Project) -> Result<ExitStatus> {
        thread::Builder::new().spawn(|| {
            thread::sleep(PATIENCE);
            terminal::error("toolstamp gave no answer in time, so the call may not run");
            process::exit(ExitStatus::CouldNotRun as i32);
        })?;
        let (event, here) = (Event::read(io::stdin())?, env::current_dir()?);
        if let Some(root) = here.ancestors().find(|folder| folder.join(".toolstamp").is_dir())
            && project.dir().as_os_str() == ".toolstamp"
        {
            env::set_current_dir(root)?;
        }
        let Self { client, agent, skip_prompts } = self;
        let hook = hooks::Hook { project, client, agent, skips_prompts: skip_prompts, event };
        hook.answer().iter().try_for_each(terminal::json)?;
        Ok(ExitStatus::Fine)
    }
}

impl Shell {
    /// The exit status is the command's own.
    pub(super) fn run(self, project: &Project) -> Result<ExitStatus> {
        process::exit(hooks::shell::run(project, &self.key, &self.command, self.mark)?.into())
    }
}
