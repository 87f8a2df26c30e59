use std::{
    collections::{BTreeMap, HashSet},
    env,
    process::{Command, Stdio},
    time::Duration,
};

use anyhow::{Context, Result, bail};
use reqwest::Url;
use tokio::io::{AsyncBufReadExt, BufReader, stdin};
use toolstamp_verifier::{
    documents::manifest::{Endpoint, Manifest},
    text::quoted,
};

use super::ExitStatus;
use crate::{
    mcp::{LoginOptions, PendingLogin},
    runtime,
    store::{files, logins, project::Project},
    terminal,
};

const PATIENCE: Duration = Duration::from_secs(600);

/// Log in to a remote MCP server with OAuth
///
/// The tokens are kept in ~/.config/toolstamp/logins, are refreshed when they are due, and
/// are sent to that server alone. A gateway that is running takes them up at its next call.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  toolstamp login https://mcp.example.com/mcp
  toolstamp login tracker --scope issues:write
  toolstamp login tracker --forget")]
pub(super) struct Login {
    /// The prefix of the server's signed tools, or its URL
    #[arg(value_name = "PREFIX|URL")]
    server: String,
    /// Ask for this scope, beside those of the last login; may be repeated [default: the server's choice]
    #[arg(long)]
    scope: Vec<String>,
    /// The id of an app that you registered with the issuer, or the URL of its metadata document
    #[arg(long, value_name = "ID")]
    client_id: Option<String>,
    /// The environment variable that holds that app's secret
    #[arg(long, value_name = "NAME", requires = "client_id")]
    client_secret_env: Option<String>,
    /// Refuse to log in with any other issuer
    #[arg(long, value_name = "URL")]
    issuer: Option<String>,
    /// The port of the redirect, http://127.0.0.1:PORT/callback [default: any free one]
    #[arg(long)]
    port: Option<u16>,
    /// Accept an issuer at a private address, as on a company's network
    #[arg(long)]
    private_issuer: bool,
    /// Start no browser; the address that yours ends on can be pasted
    #[arg(long)]
    no_browser: bool,
    /// Delete the stored tokens instead
    #[arg(long)]
    forget: bool,
}

impl Login {
    pub(super) fn run(self, project: &Project) -> Result<ExitStatus> {
        let endpoint = match self.server.contains("://") {
            true => Endpoint::new(&self.server, &BTreeMap::new())?,
            false => signed_endpoint(project, &self.server)?,
        };
        if self.forget {
            let had_one = logins::hold(Url::parse(endpoint.url())?.as_str())?.remove()?;
            let done = if had_one { "Forgot the" } else { "There is no" };
            terminal::result(format_args!("{done} login to {}", endpoint.url()))?;
            return Ok(ExitStatus::Fine);
        }
        runtime::run(async |stop| {
            stop.run_until_cancelled(self.log_in(&endpoint)).await.context("interrupted")?
        })?;
        terminal::result(format_args!("Logged in to {}", endpoint.url()))?;
        Ok(ExitStatus::Fine)
    }

    async fn log_in(self, endpoint: &Endpoint) -> Result<()> {
        let secret = |name| {
            env::var(&name).ok().context("--client-secret-env names no variable that is set")
        };
        let scopes = self.scope.iter().flat_map(|scopes| scopes.split_whitespace());
        let options = LoginOptions {
            scopes: scopes.map(Into::into).collect(),
            client_id: self.client_id,
            client_secret: self.client_secret_env.map(secret).transpose()?,
            issuer: self.issuer,
            port: self.port.unwrap_or_default(),
            allows_private_addresses: self.private_issuer,
        };
        let pending = PendingLogin::begin(endpoint, options).await?;
        terminal::message(format_args!("Log in on this page:\n\n  {}\n", pending.page));
        if self.no_browser {
            terminal::message(
                "If the browser is on another machine, paste the address that it ends on.",
            );
        } else if open(&pending.page).is_err() {
            terminal::warning("cannot start a browser; open the page yourself, or set BROWSER");
        }
        let visit = tokio::select! {
            visit = pending.visit() => visit?,
            Some(visit) = pasted(), if self.no_browser => visit,
            () = tokio::time::sleep(PATIENCE) => bail!("nobody logged in within 10 minutes"),
        };
        pending.finish(&visit).await
    }
}

/// An unsigned manifest could lead the person to a page of anyone's choosing.
fn signed_endpoint(project: &Project, prefix: &str) -> Result<Endpoint> {
    let (trust, mut found) = (project.trust_store()?, HashSet::new());
    for name in project.tool_names()?.iter().filter(|name| name.starts_with(&format!("{prefix}__")))
    {
        let verified = trust.open(&files::read(&project.manifest_file(name))?).ok();
        let manifest = verified.and_then(|verified| Manifest::parse(verified.content()).ok());
        found.extend(manifest.and_then(|manifest| manifest.endpoint()));
    }
    let mut found = found.into_iter();
    match (found.next(), found.next()) {
        (Some(endpoint), None) => Ok(endpoint),
        (None, _) => {
            bail!("no signed tool under {} is remote; give the server's URL", quoted(prefix))
        }
        _ => bail!("the tools under {} have several servers; give one's URL", quoted(prefix)),
    }
}

fn open(page: &Url) -> std::io::Result<()> {
    let usual = if cfg!(target_os = "macos") { "open" } else { "xdg-open" };
    let mut browser = Command::new(env::var_os("BROWSER").unwrap_or(usual.into()));
    browser.arg(page.as_str()).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    browser.spawn().map(drop)
}

/// `None` once standard input has ended.
async fn pasted() -> Option<Url> {
    let mut lines = BufReader::new(stdin()).lines();
    loop {
        match Url::parse(lines.next_line().await.ok()??.trim()) {
            Ok(url) => return Some(url),
            Err(_) => terminal::warning("that is no address; paste all of it, from http on"),
        }
    }
}
