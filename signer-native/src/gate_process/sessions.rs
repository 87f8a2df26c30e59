//! The clients' sessions: the conversation that each belongs to, and what its user has typed.

use std::{collections::HashMap, mem, thread, time::Duration};

use anyhow::{Context, Result};

use crate::agents::{Client, Event, Moment, prompt, transcript};

/// Of prompts that no call has followed, and of texts that a model has relayed. A prompt that is
/// forgotten can only cause a question.
const MAX_TEXTS: usize = 256;
/// A client writes a fork's transcript a moment after it starts.
const FORK_PATIENCE: (u32, Duration) = (100, Duration::from_millis(50));

#[derive(Default)]
pub(super) struct Sessions {
    by_id: HashMap<String, Session>,
    /// The latest session of each client's process.
    latest: HashMap<Option<i32>, String>,
    relayed: Vec<String>,
}

#[derive(Default)]
struct Session {
    /// The first session in its line of forks, once its transcript has said.
    origin: Option<String>,
    is_fork: bool,
    /// Kept until the conversation is known.
    typed: Vec<String>,
}

impl Sessions {
    pub(super) fn note(&mut self, client: Client, event: &Event, process: Option<i32>) {
        self.latest.insert(process, event.session_id.clone());
        let session = self.by_id.entry(event.session_id.clone()).or_default();
        session.is_fork |= event.starts_a_fork();
        match event.moment() {
            Moment::Prompt => session.typed.push(prompt::typed(event, &self.relayed).into()),
            Moment::BeforeTool => self.relayed.extend(prompt::relayed(client, event)),
            Moment::AfterTool | Moment::Other => {}
        }
        for texts in [&mut session.typed, &mut self.relayed] {
            texts.drain(..texts.len().saturating_sub(MAX_TEXTS));
        }
    }

    /// Finds the conversation of a call, and gives what its user has typed since the last one.
    pub(super) fn enter(&mut self, client: Client, event: &Event) -> Result<Vec<String>> {
        let session = self.by_id.entry(event.session_id.clone()).or_default();
        let read =
            || transcript::origin(client, &event.session_id, event.transcript_path.as_ref()?);
        let (tries, pause) = FORK_PATIENCE;
        for _ in 0..tries {
            session.origin = session.origin.take().or_else(read);
            if session.origin.is_some() || !session.is_fork {
                return Ok(mem::take(&mut session.typed));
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
