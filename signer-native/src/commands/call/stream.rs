//! Many calls through one process, so that their servers keep running in between.
//!
//! This is how the npm package's `gate.call` talks to the binary, one JSON object to a line in each
//! direction. It is no stable interface: other programs use `serve`.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result};
use base64ct::{Base64, Encoding};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::{
    io::{self, AsyncBufReadExt, AsyncWriteExt, BufReader},
    sync::{mpsc, oneshot},
    task::JoinSet,
    time::{Instant, interval_at},
};
use tokio_util::sync::CancellationToken;
use toolstamp_verifier::{
    gate,
    project::{Asked, Request},
};

use super::{ExitStatus, Printed};
use crate::{
    confine,
    dispatch::{Caller, Dispatcher, Driver},
    runtime,
    store::project::Project,
};

/// How often the servers that no tool needs any more are let go.
const TIDY_INTERVAL: Duration = Duration::from_secs(5);

/// Answer the calls of the npm package
#[derive(clap::Args)]
pub(in crate::commands) struct Calls {}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase", deny_unknown_fields)]
enum Message {
    /// The arguments and the approval are in base64, so that their bytes are what is judged.
    Call {
        id: u64,
        tool: String,
        agent: String,
        arguments: String,
        approval: Option<String>,
        context: Box<gate::Context>,
        vouched: BTreeSet<String>,
        can_ask: bool,
        wait_ms: u64,
    },
    /// To the question of the call with this id.
    Answer(u64, Option<bool>),
    Cancel(u64),
}

#[derive(Serialize)]
struct Reply<'a> {
    id: u64,
    answer: Printed<'a>,
}

impl Calls {
    pub(in crate::commands) fn run(self, project: &Project) -> Result<ExitStatus> {
        confine::expect_many_calls();
        let dispatcher = Arc::new(Dispatcher::new(Driver::open(project)?));
        runtime::run(async |stop| {
            let mut calls = JoinSet::new();
            let ended = answer(&dispatcher, project, &mut calls, &stop).await;
            // Whoever asked is gone or done, but each call under way still records its outcome.
            stop.cancel();
            while calls.join_next().await.is_some() {}
            dispatcher.close().await;
            ended
        })?;
        Ok(ExitStatus::Fine)
    }
}

/// Returns when standard input ends, or the process is asked to stop and has answered every call.
async fn answer(
    dispatcher: &Arc<Dispatcher>,
    project: &Project,
    calls: &mut JoinSet<(u64, serde_json::Result<Vec<u8>>)>,
    stop: &CancellationToken,
) -> Result<()> {
    let (mut lines, mut output) = (BufReader::new(io::stdin()).lines(), io::stdout());
    let (mut cancels, mut agents) = (HashMap::new(), Vec::new());
    let (mut tidying, mut state) = (interval_at(Instant::now(), TIDY_INTERVAL), None);
    let ((asker, mut questions), mut unanswered) = (mpsc::channel(1), HashMap::new());
    loop {
        tokio::select! {
            line = lines.next_line(), if !stop.is_cancelled() => {
                let Some(line) = line? else { return Ok(()) };
                match serde_json::from_str(&line).context("the npm package is of another version")? {
                    Message::Cancel(id) => cancels.get(&id).into_iter().for_each(CancellationToken::cancel),
                    Message::Answer(id, given) => {
                        let reply: Option<oneshot::Sender<bool>> = unanswered.remove(&id);
                        // The call may have been cancelled meanwhile.
                        let _ = reply.zip(given).map(|(reply, given)| reply.send(given));
                    }
                    Message::Call { id, tool, agent, arguments, approval, context, vouched, can_ask, wait_ms } => {
                        let approval = approval.as_deref().map(Base64::decode_vec).transpose()?;
                        let arguments = Base64::decode_vec(&arguments)?;
                        agents.extend((!agents.contains(&agent)).then(|| agent.clone()));
                        let cancel = cancels.entry(id).or_insert(stop.child_token()).clone();
                        let request = Request { tool, agent, arguments, approval, context: *context, vouched, can_ask, wait_ms, ..Request::default() };
                        calls.spawn(call(dispatcher.clone(), project.clone(), id, request, cancel, asker.clone()));
                    }
                }
            }
            Some((id, question, reply)) = questions.recv() => {
                unanswered.insert(id, reply);
                output.write_all(format!("{}\n", json!({"id": id, "question": question})).as_bytes()).await?;
                output.flush().await?;
            }
            Some(ended) = calls.join_next() => {
                let (id, reply) = ended?;
                cancels.remove(&id);
                unanswered.remove(&id);
                output.write_all(&[reply?.as_slice(), b"\n"].concat()).await?;
                output.flush().await?;
            }
            _ = tidying.tick() => {
                let now = Some(dispatcher.state().0);
                if std::mem::replace(&mut state, now) != now {
                    dispatcher.release_unneeded(&agents);
                }
            }
            () = stop.cancelled(), if calls.is_empty() => return Ok(()),
        }
    }
}

async fn call(
    dispatcher: Arc<Dispatcher>,
    project: Project,
    id: u64,
    request: Request,
    cancel: CancellationToken,
    asker: mpsc::Sender<(u64, Asked, oneshot::Sender<bool>)>,
) -> (u64, serde_json::Result<Vec<u8>>) {
    let (ask, mut questions) = mpsc::channel(1);
    let caller = Caller { cancel, progress: None, ask: Some(ask).filter(|_| request.can_ask) };
    let relay = async {
        while let Some((question, reply)) = questions.recv().await
            && asker.send((id, question, reply)).await.is_ok()
        {}
    };
    let (answer, ()) = tokio::join!(dispatcher.call(request, caller), relay);
    (id, serde_json::to_vec(&Reply { id, answer: Printed::of(&answer, &project) }))
}
