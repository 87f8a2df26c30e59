//! The clients' sessions: the conversation that each belongs to, and what its user has typed.

use std::{collections::HashMap, mem, path::PathBuf, thread, time::Duration};

use anyhow::{Context, Result};

use crate::agents::{Client, Event, Moment, prompt, transcript};

/// Of prompts that no call has followed. One that is forgotten can only cause a question.
const MAX_TYPED: usize = 256;
/// Once a session's model has relayed more texts than this, none of its prompts vouches.
const MAX_RELAYED: usize = 4096;
/// A client writes a fork's transcript a moment after it starts.
const FORK_PATIENCE: (u32, Duration) = (100, Duration::from_millis(50));

#[derive(Default)]
pub(super) struct Sessions {
    by_id: HashMap<String, Session>,
    /// The latest session of each client's process.
    latest: HashMap<Option<i32>, String>,
}

#[derive(Default)]
struct Session {
    /// The first session in its line of forks, once its transcript has said.
    origin: Option<String>,
    is_fork: bool,
    /// Kept until the conversation is known.
    typed: Vec<String>,
    transcript: Option<PathBuf>,
    /// What its model has asked to be sent, which may come back as a prompt.
    relayed: Vec<String>,
    /// Whether that includes what was asked before this process knew the session.
    is_recalled: bool,
}

impl Sessions {
    pub(super) fn note(&mut self, client: Client, event: &Event, process: Option<i32>) {
        self.latest.insert(process, event.session_id.clone());
        let session = self.by_id.entry(event.session_id.clone()).or_default();
        session.is_fork |= event.starts_a_fork();
        session.transcript = event.transcript_path.clone().or(session.transcript.take());
        match event.moment() {
            Moment::Prompt => {
                let unread = session.transcript.as_ref().filter(|_| !session.is_recalled);
                if let Some(calls) = unread.and_then(|file| transcript::calls(file)) {
                    session.relayed.extend(
                        calls.flat_map(|(tool, input)| prompt::relayed(client, &tool, &input)),
                    );
                    session.is_recalled = true;
                }
                let typed = (session.relayed.len() <= MAX_RELAYED)
                    .then(|| prompt::typed(event, &session.relayed).into());
                session.typed.extend(typed);
            }
            Moment::BeforeTool => {
                session.relayed.extend(prompt::relayed(client, &event.tool_name, &event.tool_input))
            }
            Moment::AfterTool | Moment::Other => {}
        }
        session.relayed.truncate(MAX_RELAYED + 1);
        session.typed.drain(..session.typed.len().saturating_sub(MAX_TYPED));
    }

    /// Finds the conversation of a call, and gives what its user has typed since the last one.
    pub(super) fn enter(&mut self, client: Client, id: &str) -> Result<Vec<String>> {
        self.find_origin(client, id, true)?;
        Ok(self.by_id.get_mut(id).map(|session| mem::take(&mut session.typed)).unwrap_or_default())
    }

    /// If it `must` be found, a fork's transcript is waited for.
    pub(super) fn find_origin(&mut self, client: Client, id: &str, must: bool) -> Result<()> {
        let session = self.by_id.entry(id.into()).or_default();
        let read = || transcript::origin(client, id, session.transcript.as_ref()?);
        let (tries, pause) = FORK_PATIENCE;
        for _ in 0..tries {
            session.origin = session.origin.take().or_else(read);
            if session.origin.is_some() || !session.is_fork || !must {
                return Ok(());
            }
            thread::sleep(pause);
        }
        None.context(
            "this session is a fork, and no transcript says of which, so its labels and budgets are unknown; let the client save its sessions, or start a new one",
        )
    }

    pub(super) fn has(&self, session: &str) -> bool {
        self.by_id.contains_key(session)
    }

    pub(super) fn conversation(&self, session: &str) -> String {
        self.by_id.get(session).and_then(|known| known.origin.clone()).unwrap_or(session.into())
    }

    /// The conversation that this process has last sent an event of.
    pub(super) fn latest_of(&self, process: Option<i32>) -> Option<String> {
        self.latest.get(&process).map(|session| self.conversation(session))
    }
}
