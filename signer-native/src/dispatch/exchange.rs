//! Takes a call through as many rounds as its server needs, and passes on the server's questions.

use std::{collections::BTreeMap, time::Duration};

use anyhow::{Result, bail, ensure};
use serde_json::{Value, json};
use tokio::{
    sync::{mpsc, oneshot},
    time::{Instant, sleep, sleep_until},
};
use toolstamp_verifier::{
    documents::{manifest::Manifest, record::Status},
    project::Ticket,
    text::visible,
};

use super::Caller;
use crate::mcp::{Round, Session, unanswered};

/// How many forms a server may put to a person in one call.
const MAX_FORMS: usize = 32;
/// The waits before a server that asks for nothing but another try is asked again.
const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// The parameters of elicitations, or their results, each under a key.
pub(crate) type Forms = BTreeMap<String, Value>;
/// Where a server's questions go. Dropping the sender of the answers leaves them unanswered.
pub(crate) type Relay = mpsc::Sender<(Forms, oneshot::Sender<Forms>)>;

struct Exchange<'a> {
    manifest: &'a Manifest,
    caller: &'a Caller,
    relay: Option<&'a Relay>,
    /// It moves on by the time that a person takes.
    deadline: Instant,
    forms: usize,
}

/// The server's finished result, or how the call was ended.
pub(super) async fn run(
    session: &Session,
    ticket: &Ticket,
    time: Duration,
    caller: &Caller,
    relay: Option<&Relay>,
) -> Result<Result<Value, Status>> {
    let manifest: &Manifest = ticket.permit().clearance().manifest();
    let mut exchange =
        Exchange { manifest, caller, relay, deadline: Instant::now() + time, forms: 0 };
    let mut questions = session.questions();
    let (mut round, mut pause) = (Round::default(), FIRST_PAUSE);
    loop {
        let give_up = exchange.attend(&mut questions);
        let raw = match session.call(ticket, round, caller.progress.clone(), give_up).await? {
            Ok(raw) if raw.get("resultType").is_some_and(|kind| kind == "input_required") => raw,
            ended => return Ok(ended),
        };
        let state = raw.get("requestState").and_then(Value::as_str).map(String::from);
        let forms = requested(&raw, manifest)?;
        round = if forms.is_empty() {
            ensure!(state.is_some(), "the server asks for more input, and does not say which");
            tokio::select! {
                () = sleep(pause) => pause = (pause * 2).min(LONGEST_PAUSE),
                status = exchange.attend(&mut questions) => return Ok(Err(status)),
            }
            Round { state, answers: None }
        } else {
            ensure!(exchange.forms < MAX_FORMS, "the server asks over {MAX_FORMS} questions");
            Round { state, answers: Some(exchange.put(forms).await) }
        };
        if caller.cancel.is_cancelled() {
            return Ok(Err(Status::Cancelled));
        }
    }
}

impl Exchange<'_> {
    /// Passes on what the server asks meanwhile, until the call must be given up.
    async fn attend(
        &mut self,
        questions: &mut mpsc::Receiver<(Value, oneshot::Sender<Value>)>,
    ) -> Status {
        loop {
            let (form, reply) = tokio::select! {
                () = sleep_until(self.deadline) => return Status::Timeout,
                () = self.caller.cancel.cancelled() => return Status::Cancelled,
                Some(question) = questions.recv() => question,
            };
            let answers = self.put([("form".to_owned(), form)].into()).await;
            // The server may have stopped waiting.
            let _ = reply.send(answers.into_values().next().unwrap_or_else(unanswered));
        }
    }

    /// An answer for each form.
    async fn put(&mut self, forms: Forms) -> Forms {
        self.forms += forms.len();
        let server = self.manifest.server_name();
        let shown: Forms =
            forms.iter().map(|(key, form)| (key.clone(), marked(server, form))).collect();
        let (relay, began) = (self.relay.filter(|_| self.forms <= MAX_FORMS), Instant::now());
        let asked = async {
            let (reply, answers) = oneshot::channel();
            relay?.send((shown, reply)).await.ok()?;
            answers.await.ok()
        };
        let answers: Option<Forms> = self.caller.cancel.run_until_cancelled(asked).await.flatten();
        self.deadline += began.elapsed();
        let mut answers = answers.unwrap_or_default();
        let answer = |key: String| (key.clone(), answers.remove(&key).unwrap_or_else(unanswered));
        forms.into_keys().map(answer).collect()
    }
}

/// The forms in an `input_required` result.
fn requested(raw: &Value, manifest: &Manifest) -> Result<Forms> {
    let mut forms = Forms::new();
    for (key, request) in raw.get("inputRequests").and_then(Value::as_object).into_iter().flatten()
    {
        let is_elicitation = request.get("method").is_some_and(|is| is == "elicitation/create");
        let is_form = |form: &&Value| form.get("mode").is_none_or(|mode| mode == "form");
        let Some(form) = request.get("params").filter(|_| is_elicitation).filter(is_form) else {
            bail!(
                "the server asks for the model, the client's roots or a visit to a URL, which Toolstamp does not relay"
            );
        };
        ensure!(
            manifest.elicits(),
            "the server asks the user for more input; to allow that, set run.mcp.elicitation in the manifest"
        );
        forms.insert(key.clone(), form.clone());
    }
    Ok(forms)
}

/// Nobody has signed a server's question, so it must not pass for Toolstamp's or the client's.
fn marked(server: &str, form: &Value) -> Value {
    let words = form.get("message").and_then(Value::as_str).unwrap_or_default();
    let quoted: Vec<_> = words.lines().map(|line| format!("> {}", visible(line))).collect();
    let message = format!("The server \"{server}\" asks:\n{}", quoted.join("\n"));
    json!({"mode": "form", "message": message, "requestedSchema": form.get("requestedSchema")})
}
