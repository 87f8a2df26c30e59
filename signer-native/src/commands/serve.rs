use std::net::SocketAddr;

use anyhow::{Context, Result, ensure};
use url::Url;

use super::ExitStatus;
use crate::{
    confine,
    dispatch::{Dispatcher, Driver},
    gate_process::{address::is_inside_a_run, thin},
    gateway::{
        self, Connection, Gateway,
        http::{Admission, Issuer, Settings},
    },
    mcp::ClientWire,
    runtime,
    store::{
        project::Project,
        tokens::{Tokens, random_hex},
    },
    terminal,
};

/// Offer the project's tools to an MCP client on standard input and output, or to many over HTTP
///
/// Only verified tools that the agent may call are listed, in their manifests' words. Every call
/// is decided and recorded.
#[derive(clap::Args)]
#[command(after_help = r#"Example, in an MCP client's configuration:
  {"mcpServers": {"tools": {"command": "toolstamp",
                            "args": ["-C", "/path/to/project", "serve", "--agent", "dev"]}}}

For a team, whose tokens come from `toolstamp token issue`:
  toolstamp serve --http 127.0.0.1:8750 --url https://tools.example.com/mcp"#)]
pub(super) struct Serve {
    /// The agent that calls are made as. With --http, no token is then needed; with --issuer, it
    /// is for tokens that name no agent
    #[arg(long, required_unless_present = "http")]
    agent: Option<String>,
    /// If a person must approve a call, wait this long for them, such as 90s or 10m
    #[arg(long, value_name = "TIME")]
    wait: Option<jiff::SignedDuration>,
    /// Serve /mcp at this address and port, such as 127.0.0.1:8750
    #[arg(long, value_name = "ADDRESS")]
    http: Option<SocketAddr>,
    /// Where clients reach /mcp, if that is by a name or through a proxy
    #[arg(long, requires = "http")]
    url: Option<Url>,
    /// Also take requests with this Origin header
    #[arg(long, value_name = "ORIGIN", requires = "http")]
    allow_origin: Vec<String>,
    /// Also take the JWTs of this OpenID issuer
    #[arg(long, value_name = "URL", requires = "http")]
    issuer: Option<String>,
    /// The audience that a JWT must have [default: --url]
    #[arg(long, requires = "issuer")]
    audience: Option<String>,
    /// The claim that names the person [default: sub]
    #[arg(long, value_name = "CLAIM", requires = "issuer")]
    person_claim: Option<String>,
}

impl Serve {
    pub(super) fn run(self, project: &Project) -> Result<ExitStatus> {
        let wait_ms = self.wait.map_or(0, |wait| wait.as_millis().try_into().unwrap_or(0));
        if self.http.is_none() && (is_inside_a_run() || gates_a_coding_agent(project)) {
            thin::relay(project, self.agent.context("give --agent")?, wait_ms)?;
            return Ok(ExitStatus::Fine);
        }
        confine::expect_many_calls();
        let gate = Driver::open(project)?;
        runtime::run(async |stop| {
            let gateway = Gateway::start(Dispatcher::new(gate), wait_ms);
            let Some(address) = self.http else {
                let (agent, conversation) =
                    (self.agent.context("give --agent")?, random_hex::<16>()?);
                let connection = Connection { conversation, announcements: None };
                return gateway::serve(gateway, agent, ClientWire::new()?, connection, stop).await;
            };
            let access = self.access(address, project).await?;
            let settings = Settings { address, url: self.url, origins: self.allow_origin, access };
            gateway::http::serve(gateway, settings, stop).await
        })?;
        Ok(ExitStatus::Fine)
    }

    async fn access(&self, address: SocketAddr, project: &Project) -> Result<Admission> {
        let (tokens, is_local) = (Tokens::of(project)?, address.ip().is_loopback());
        if let (Some(agent), None) = (&self.agent, &self.issuer) {
            ensure!(
                is_local && self.url.is_none(),
                "with --agent, whoever connects needs no token, so it is only for a loopback address without --url; leave it out, and give each person a token with `toolstamp token issue`"
            );
            return Ok(Admission::Open(agent.clone()));
        }
        super::token::warn_of_committed(project)?;
        ensure!(
            is_local || self.url.is_some(),
            "on this address, tokens and calls would cross the network unencrypted; put a proxy with TLS in front, and give its address as --url, or give an http:// one to accept that"
        );
        if !is_local && self.url.as_ref().is_some_and(|url| url.scheme() != "https") {
            terminal::warning(
                "tokens and calls cross the network unencrypted, as --url is http://",
            );
        }
        let Some(issuer) = self.issuer.clone() else {
            if tokens.all()?.is_empty() {
                terminal::warning("nobody has a token yet; `toolstamp token issue` makes one");
            }
            return Ok(Admission::Tokens(tokens, None));
        };
        let audience = self.audience.clone().or(self.url.clone().map(Into::into));
        let audience = audience.context("--issuer needs --url or --audience")?;
        let claim = self.person_claim.clone().unwrap_or("sub".into());
        let issuer = Issuer::discover(issuer, audience, claim, self.agent.clone()).await?;
        Ok(Admission::Tokens(tokens, Some(issuer.into())))
    }
}

/// Such a project's calls belong to the conversations that the agent's hooks name.
fn gates_a_coding_agent(project: &Project) -> bool {
    project.tool_names().is_ok_and(|names| toolstamp_disk::coding_agents().is_among(&names))
}
