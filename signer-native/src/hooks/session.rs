//! Answers one event.

use std::{thread, time::Duration};

use anyhow::{Context as _, Error, Result, bail};
use serde_json::{Map, Value, json};
use toolstamp_verifier::{
    Reason,
    documents::record::{Outcome, Status},
    gate::Context,
    project::{Ended, Progress, Refusal, Request, Ticket},
    text::visible,
};

use super::{
    Client, Event,
    arguments::arguments,
    client::{Reply, Work},
    search::{self, Search},
    shell,
};
use crate::{
    dispatch::Driver,
    store::{files, home, project::Project},
    terminal,
};

/// Another hook holds a chain for about one sync.
const PAUSE: Duration = Duration::from_millis(5);
const MAX_PAUSES: u32 = 1000;

pub(crate) struct Hook<'a> {
    pub(crate) project: &'a Project,
    pub(crate) client: Client,
    pub(crate) agent: String,
    pub(crate) skips_prompts: bool,
    pub(crate) event: Event,
}

impl Hook<'_> {
    /// What to print. A failure before a tool denies it, and one elsewhere has nothing to stop.
    pub(crate) fn answer(&self) -> Option<Value> {
        let noted = match self.event.hook_event_name.as_str() {
            "PreToolUse" | "BeforeTool" => {
                let reply = self.before().unwrap_or_else(|error| {
                    Reply::Deny(format!("Toolstamp: {}", visible(&format!("{error:#}"))))
                });
                return self.client.spell(reply, self.skips_prompts);
            }
            "PostToolUse" | "PostToolUseFailure" | "AfterTool" => self.after(),
            "UserPromptSubmit" | "BeforeAgent" => self.prompted(),
            _ => Ok(()),
        };
        noted.unwrap_or_else(terminal::warning);
        None
    }

    fn before(&self) -> Result<Reply> {
        let (gate, event) = (self.open()?, &self.event);
        if let Some(tool) = event.served_tool() {
            return self
                .served(&gate, Request { tool: tool.into(), ..self.request(&event.tool_input) });
        }
        let work = self.client.work(&event.tool_name);
        let mut arguments = arguments(self.client, event)?;
        let (progress, key, input) = if work == Work::Shell {
            let (key, input) = shell::rewrite(self.client, event, gate.root())?;
            let held = gate.keeper().hold(self.request(&arguments), &key).map_err(Error::msg)?;
            (held, key, Some(input))
        } else {
            let key = event.key(&arguments);
            let input = self.input(&gate, work, &mut arguments)?;
            (Some(gate.keeper().authorize(self.request(&arguments))), key, input)
        };
        let question = match progress.map(|progress| gate.settle_here(progress)) {
            None => None,
            Some(Progress::Allowed(ticket)) if work == Work::Shell => {
                return overtaken(&gate, *ticket);
            }
            Some(Progress::Allowed(ticket)) => {
                gate.keeper().leave(*ticket, &key).map_err(Error::msg)?;
                None
            }
            Some(Progress::Question(question)) => {
                let text = question.asked().text.clone();
                let progress = gate.keeper().delegate(*question, &key).map_err(Error::msg)?;
                let progress = gate.settle_here(progress);
                if !matches!(&progress, Progress::Refused(refusal) if is_unanswered(refusal)) {
                    gate.keeper().withdraw(&key);
                    return Ok(self.denial(progress));
                }
                Some(text)
            }
            Some(other) => return Ok(self.denial(other)),
        };
        Ok(Reply::Proceed { input, question })
    }

    /// The gateway decides the call, unless the agent's instructions have changed, which it does not see.
    fn served(&self, gate: &Driver, request: Request) -> Result<Reply> {
        if gate.keeper().instruction_drift().is_empty() {
            gate.keeper().announce(&request).map_err(Error::msg)?;
            return Ok(Reply::Proceed { input: None, question: None });
        }
        let progress = gate.keeper().authorize(Request { can_ask: false, ..request });
        match gate.settle_here(progress) {
            Progress::Allowed(ticket) => overtaken(gate, *ticket),
            other => Ok(self.denial(other)),
        }
    }

    /// What the client is to run its own tool with, if not with what the model gave.
    fn input(
        &self,
        gate: &Driver,
        work: Work,
        arguments: &mut Map<String, Value>,
    ) -> Result<Option<Map<String, Value>>> {
        // Gemini CLI guesses at a relative path, so it is given the one that is judged.
        let has_path =
            matches!(work, Work::Read(_) | Work::Write(_) | Work::List(_) | Work::Search(_));
        let input = (self.client == Client::Gemini && has_path).then(|| arguments.clone());
        let Work::Search(name) = work else { return Ok(input) };
        let tool = self.client.manifest_name(&self.event.tool_name);
        let readable = gate.keeper().readable(&tool);
        let folder = arguments.get(name).and_then(Value::as_str).unwrap_or_default();
        // With no answer from the gate, nothing in the folder is taken to be readable.
        let is_readable = |path: &str| match &readable {
            Some(readable) => readable(path),
            None => std::path::Path::new(path).is_dir(),
        };
        match search::examine(self.client, &self.event, folder, is_readable)? {
            Search::Clear => {}
            Search::Narrowed(glob) => {
                arguments.insert("glob".into(), glob.into());
                return Ok(Some(arguments.clone()));
            }
            Search::Reaches(file) => {
                _ = arguments.insert("reaches".into(), files::shown(&file).into())
            }
        }
        Ok(input)
    }

    fn denial(&self, progress: Progress) -> Reply {
        let Progress::Refused(Refusal { decision, .. }) = progress else {
            return Reply::Deny("Toolstamp: the call could not be decided; make it again".into());
        };
        let (client, tool) = (self.client.name(), visible(&self.event.tool_name));
        let detail = match (decision.reason, self.client.work(&tool)) {
            (Reason::UnknownTool, _) => format!(
                "this tool has no manifest; a person can draft one with `toolstamp import --builtin {client} --tool {tool} --agent {}`, and sign it with `toolstamp review`",
                visible(&self.agent)
            ),
            (Reason::OutOfScope, Work::Search(_)) => format!(
                "{}, or search with grep or rg in the shell, which cannot read denied files",
                decision.detail
            ),
            _ => decision.detail,
        };
        Reply::Deny(format!("Toolstamp {}: {detail}", decision.reason))
    }

    fn after(&self) -> Result<()> {
        let event = &self.event;
        if event.served_tool().is_some() || self.client.work(&event.tool_name) == Work::Shell {
            return Ok(());
        }
        let (gate, key) = (self.open()?, event.key(&arguments(self.client, event)?));
        let outcome = event.outcome();
        for _ in 0..MAX_PAUSES {
            let ended = gate.keeper().ended(&key, outcome.clone()).map_err(Error::msg)?;
            match ended {
                Ended::Busy => thread::sleep(PAUSE),
                Ended::Done => return Ok(()),
                Ended::Confirmed(progress) => {
                    let Progress::Allowed(ticket) = gate.settle_here(progress) else {
                        bail!("the call that was confirmed is no longer allowed, but it has run")
                    };
                    gate.finish(*ticket, outcome);
                    return Ok(());
                }
            }
        }
        bail!("the call's outcome was not recorded: its chain stays in use")
    }

    fn prompted(&self) -> Result<()> {
        let (gate, Event { session_id, prompt, .. }) = (self.open()?, &self.event);
        let mut keeper = gate.keeper();
        keeper.sweep();
        keeper.vouch_lastingly(&self.agent, session_id, prompt).map_err(Error::msg)
    }

    fn open(&self) -> Result<Driver> {
        let gate = Driver::open_briefly(self.project)?;
        // A slip holds a call's arguments.
        home::create_private_folder(&gate.root().join(".toolstamp/calls"))
            .context("the call cannot be recorded")?;
        Ok(gate)
    }

    fn request(&self, arguments: &Map<String, Value>) -> Request {
        let Event { session_id, tool_use_id, tool_name, .. } = &self.event;
        let (conversation, call_id) = (Some(session_id.clone()), tool_use_id.clone());
        Request {
            tool: self.client.manifest_name(tool_name),
            agent: self.agent.clone(),
            arguments: json!(arguments).to_string().into(),
            context: Context { conversation, call_id, ..Context::default() },
            can_ask: self.client.can_ask(),
            is_instructed: true,
            ..Request::default()
        }
    }
}

/// For a call that was expected to be denied, and that nothing is ready to run.
fn overtaken(gate: &Driver, ticket: Ticket) -> Result<Reply> {
    gate.finish(ticket, Outcome::of(Status::NotStarted));
    bail!("the project changed while the call was decided; make it again")
}

fn is_unanswered(refusal: &Refusal) -> bool {
    refusal.decision.reason == Reason::ConfirmationRequired
}
