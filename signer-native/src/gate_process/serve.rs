//! The gateway of an agent's `serve`, whose calls belong to the conversations that its hooks name.

use std::{
    fs::File,
    os::{fd::OwnedFd, unix::net::UnixStream},
    sync::{Arc, Mutex},
};

use anyhow::Result;
use rustix::stdio::dup2_stderr;
use tokio::runtime::Builder;
use toolstamp_verifier::project::Request;

use super::{
    Caller, Gate,
    calls::letters,
    protocol::{self, ServeRequest},
};
use crate::{
    adopt,
    agents::Event,
    dispatch::Dispatcher,
    gateway::{self, Announcements, Connection, Gateway},
    mcp::ClientWire,
    store::{lock, variables},
};

/// Codex shortens a longer name of a tool.
const MAX_NAME: usize = 64;

/// One `serve`.
struct Served {
    gate: Arc<Gate>,
    process: Option<i32>,
    is_again: bool,
    /// The conversation of its latest announced call.
    latest: Mutex<Option<String>>,
}

impl Gate {
    /// The thread has an event loop of its own, so that its servers get its client's variables.
    pub(super) fn serve_gateway(
        self: Arc<Self>,
        serve: ServeRequest,
        process: Option<i32>,
        messages: Vec<OwnedFd>,
        socket: UnixStream,
    ) -> Result<()> {
        let ServeRequest { project, agent, wait_ms, conversation, is_again } = serve;
        let opened = self.driver(project, agent).map_err(|error| format!("{error:#}"));
        let problem = opened.as_ref().ok().and_then(|(driver, _)| driver.keeper().problem());
        let opened = problem.map_or(opened, Err);
        protocol::write(&socket, &opened.as_ref().map(drop))?;
        let (driver, agent) = opened.map_err(anyhow::Error::msg)?;
        // The client shows or logs what its servers print.
        messages.iter().try_for_each(dup2_stderr)?;
        drop(messages);
        let stop = self.stop.child_token();
        let served = Served { gate: self, process, is_again, latest: Mutex::default() };
        let connection = Connection { conversation, announcements: Some(Arc::new(served)) };
        let served = Builder::new_current_thread().enable_all().build()?.block_on(async {
            let gateway = Gateway::start(Dispatcher::new(driver), wait_ms);
            gateway::serve(gateway, agent, ClientWire::on_socket(socket)?, connection, stop).await
        });
        let served = served.inspect_err(|error| crate::terminal::error(format_args!("{error:#}")));
        dup2_stderr(File::create("/dev/null")?)?;
        served
    }
}

impl Announcements for Served {
    fn place(&self, call: &mut Request, clients_id: Option<&str>) {
        let Self { gate, process, .. } = self;
        let of_process = lock(&gate.sessions).latest_of(*process);
        let of_process = of_process.filter(|_| process.is_some());
        let is_hooked = of_process.is_some();
        let announced =
            lock(&gate.calls).take_announced(clients_id, &call.tool, *process, is_hooked);
        let mut latest = lock(&self.latest);
        *latest = announced.or(of_process).or(latest.take());
        let is_an_agents =
            gate.run.is_some() || clients_id.is_some() || variables::get("GEMINI_CLI").is_some();
        match latest.clone() {
            Some(conversation) => {
                (call.context.conversation, call.is_instructed) = (Some(conversation), true);
            }
            None if self.is_again && is_an_agents => {
                let problem = "the gate process started again since this call was announced; make the call again";
                call.context.problem = Some(problem.into());
            }
            None => {}
        }
    }
}

/// The gateway's name for the event's tool, if the call can go nowhere else.
pub(super) fn served_tool(caller: &Caller, event: &Event) -> Option<String> {
    let joined = event.tool_name.strip_prefix("mcp__");
    let said = event.server();
    joined.or(said)?;
    let servers = adopt::servers_of(caller.client, caller.driver.root());
    // Clients respell the punctuation of a name.
    let spelt = |name: &str| name.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    let joined = spelt(joined.unwrap_or_default());
    let claims = servers.iter().filter_map(|(server, is_gateway)| {
        let tool = joined.strip_prefix(&format!("{}__", spelt(server)));
        let tool = event.served_name().or(tool).filter(|_| said.is_none_or(|said| said == server));
        Some((tool?, *is_gateway))
    });
    let claims: Vec<_> = claims.collect();
    let (tool, _) = claims.first().filter(|_| claims.iter().all(|(_, is_gateway)| *is_gateway))?;
    let has_manifest =
        || caller.driver.keeper().tool_names().iter().any(|name| letters(name) == letters(tool));
    (said.is_some() || event.tool_name.len() >= MAX_NAME || has_manifest()).then(|| (*tool).into())
}
