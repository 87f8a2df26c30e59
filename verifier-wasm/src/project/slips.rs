//! A call that passes through several processes, as one of a coding agent does through its hooks.
//!
//! Each process leaves a slip in `.toolstamp/calls/`, under a key that its host chooses, and one
//! later process takes it. A slip grants nothing: a call that it holds is decided when it is taken.

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{
    Gatekeeper, Layout, Progress, Question, Request, Store, Ticket, approvals, builtin,
    log::chain::bookmark::Bookmark, store::read_document,
};
use crate::{
    base::{Digest, json},
    documents::{
        Reason,
        record::{Outcome, Record},
    },
    gate::Context,
};

/// After a week, nothing will come for a slip, and a conversation's words are forgotten.
const LIFE_MS: i64 = 7 * 24 * 3600 * 1000;

#[derive(Serialize, Deserialize)]
#[serde(tag = "kind")]
enum Slip {
    /// A call that is still to be decided for good.
    #[serde(rename = "toolstamp/held/v1")]
    Held {
        tool: String,
        agent: String,
        arguments: String,
        conversation: Option<String>,
        call_id: Option<String>,
        /// The fingerprint and the filed request of a question that the client was to put.
        asked: Option<(Digest, String)>,
    },
    /// An allowed call, and where its decision stands.
    #[serde(rename = "toolstamp/running/v1")]
    Running { chain: Bookmark, seq: u64, issued: i64 },
    /// The conversation of a call that is on its way to the gateway.
    #[serde(rename = "toolstamp/announced/v1")]
    Announced { conversation: String },
}

/// What came of reporting the end of a call.
#[derive(Debug)]
pub enum Ended {
    /// Its outcome is recorded, or no such call was left running.
    Done,
    /// Another process has its chain. Try again in a moment.
    Busy,
    /// The person at the client let it run. That is being recorded, and its outcome is to follow.
    Confirmed(Progress),
}

impl<S: Store> Gatekeeper<S> {
    /// Holds a call that would be allowed, for the process that [takes it up](Self::take_up), and
    /// gives `None`. Any other call is begun as by [`authorize`](Self::authorize).
    pub fn hold(&mut self, request: Request, key: &str) -> Result<Option<Progress>, String> {
        if self.check(request.clone()).reason != Reason::Allowed {
            return Ok(Some(self.authorize(request)));
        }
        self.put(key, &Slip::held(&request, None)).map(|()| None)
    }

    /// Leaves a question to a client that tells no answer, but runs the call only after a yes. The
    /// call is recorded as unanswered, so the log has it whatever the person says.
    pub fn delegate(&mut self, question: Question, key: &str) -> Result<Progress, String> {
        let asked = Some((question.request.fingerprint(), question.request.id()));
        self.put(key, &Slip::held(&question.attempt.request, asked))?;
        Ok(self.answered(question, None))
    }

    /// Withdraws a held call that the client will not be asked to run after all.
    pub fn withdraw(&mut self, key: &str) {
        let _ = self.store.remove(&slip_path(&self.layout, key));
    }

    /// Begins a held call, which the client has now started. Only one process gets it.
    pub fn take_up(&mut self, key: &str) -> Option<Progress> {
        let Slip::Held { tool, agent, arguments, conversation, call_id, asked } = self.slip(key)?
        else {
            return None;
        };
        self.store.remove(&slip_path(&self.layout, key)).ok()?;
        let context = Context { conversation, call_id, ..Context::default() };
        let (arguments, is_instructed) = (arguments.into(), true);
        let request =
            Request { tool, agent, arguments, context, is_instructed, ..Request::default() };
        let mut attempt = self.attempt(request, false);
        if let Some((fingerprint, id)) = asked {
            attempt.answer = Some((fingerprint, true));
            // No approver is needed now. If the request stays, it is only clutter.
            let _ = self.store.remove(&approvals::request(&self.layout, &id));
        }
        Some(self.decide(attempt))
    }

    /// Leaves an allowed call to the client, whose report of its end goes to [`ended`](Self::ended).
    pub fn leave(&mut self, ticket: Ticket, key: &str) -> Result<(), String> {
        let chain = self.log.chain(&ticket.hold)?.bookmark();
        let issued = ticket.issued.unix_ms();
        self.put(key, &Slip::Running { chain, seq: ticket.seq, issued })
    }

    /// Takes the client's report of a call that it ran itself. The host's store must name chains as
    /// that of the process which decided the call did, and hold them only briefly.
    pub fn ended(&mut self, key: &str, mut outcome: Outcome) -> Result<Ended, String> {
        let Some(Slip::Running { chain, seq, issued }) = self.slip(key) else {
            return Ok(self.take_up(key).map_or(Ended::Done, Ended::Confirmed));
        };
        let Some(mut chain) = chain.take(&self.store, &self.layout.state_path("audit"))? else {
            return Ok(Ended::Busy);
        };
        let now = self.store.now();
        outcome.duration_ms = (now.unix_ms() - issued).try_into().unwrap_or(0);
        let is_ours = self.store.remove(&slip_path(&self.layout, key)).is_ok();
        let written = match is_ours && chain.next().1 > seq {
            true => chain
                .append(&self.store, Record::outcome(seq, now, outcome.concealed(self.state.key())))
                .map(drop),
            false => Ok(()),
        };
        self.store.close(chain.file);
        written.map(|()| Ended::Done)
    }

    /// Says which conversation a call belongs to, before the client sends it to the gateway, which
    /// decides it. So labels and budgets span built-in and served tools.
    pub fn announce(&mut self, request: &Request) -> Result<(), String> {
        let Some(conversation) = request.context.conversation.clone() else { return Ok(()) };
        self.put(&announcement(request), &Slip::Announced { conversation })
    }

    /// Removes what no process came for.
    pub fn sweep(&mut self) {
        let (folder, now) = (self.layout.own("calls"), self.store.now().unix_ms());
        for entry in self.store.list(&folder).unwrap_or_default() {
            let path = format!("{folder}/{}", entry.name);
            let age = self.store.stat(&path).map(|stat| now - stat.changed_ns / 1_000_000);
            if entry.name != ".gitignore" && age.map_or(entry.is_link, |age| age > LIFE_MS) {
                let _ = self.store.remove(&path);
            }
        }
    }

    /// The request, in the conversation that a hook announced it for.
    pub(super) fn as_announced(&self, mut request: Request) -> Request {
        if builtin::has_agent(self.loader.names().unwrap_or_default()) {
            let key = announcement(&request);
            if let Some(Slip::Announced { conversation }) = self.slip(&key) {
                request.context.conversation = Some(conversation);
                let _ = self.store.remove(&slip_path(&self.layout, &key));
            }
        }
        request
    }

    /// Adds to a file of the folder, which git is to ignore.
    pub(super) fn append_among_calls(&self, path: &str, bytes: &[u8]) -> Result<(), String> {
        let ignore = self.layout.own("calls/.gitignore");
        let ignored =
            self.store.stat(&ignore).map(drop).or_else(|_| self.store.append_to(&ignore, b"*\n"));
        let written = ignored.and_then(|()| self.store.append_to(path, bytes));
        written.map_err(|fault| fault.at("write", path))
    }

    fn put(&mut self, key: &str, slip: &Slip) -> Result<(), String> {
        self.withdraw(key);
        self.append_among_calls(&slip_path(&self.layout, key), json!(slip).to_string().as_bytes())
    }

    fn slip(&self, key: &str) -> Option<Slip> {
        serde_json::from_slice(&read_document(&self.store, &slip_path(&self.layout, key)).ok()?)
            .ok()
    }
}

impl Slip {
    fn held(request: &Request, asked: Option<(Digest, String)>) -> Self {
        let Request { tool, agent, arguments, context, .. } = request.clone();
        let arguments = String::from_utf8_lossy(&arguments).into_owned();
        let Context { conversation, call_id, .. } = context;
        Self::Held { tool, agent, arguments, conversation, call_id, asked }
    }
}

fn slip_path(layout: &Layout, key: &str) -> String {
    layout.own(&format!("calls/{}.slip", Digest::of_bytes(key.as_bytes()).hex()))
}

/// Clients respell the punctuation of a tool's name.
fn announcement(Request { tool, agent, arguments, .. }: &Request) -> String {
    let tool: String = tool.chars().filter(char::is_ascii_alphanumeric).collect();
    let arguments = json::read_arguments(arguments).unwrap_or_else(|_| json!({}));
    json::canonical(&json!([agent, tool, arguments]))
}
