use anyhow::{Context, Result, ensure};
use toolstamp_verifier::{Time, text::visible};

use super::ExitStatus;
use crate::{
    dispatch::Driver,
    store::{
        clock,
        project::Project,
        tokens::{IssuedToken, MAX_NAME, Tokens, is_name},
    },
    terminal,
};

const DAY_MS: i64 = 86_400_000;
/// How much of a token's digest is shown as its id.
const ID_LENGTH: usize = 12;

/// Issue, list and revoke the tokens with which people call `serve --http`
#[derive(clap::Args)]
#[command(after_help = "Examples:
  toolstamp token issue --agent dev --person ana
  toolstamp token revoke ana")]
pub(super) struct Token {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Print a new token. Only its digest is kept, so it cannot be shown again
    Issue {
        /// The agent that its calls are made as
        #[arg(long)]
        agent: String,
        /// The person that they act for
        #[arg(long, value_name = "NAME")]
        person: String,
        /// How long it lasts
        #[arg(long, default_value_t = 90, value_parser = clap::value_parser!(u16).range(1..))]
        days: u16,
    },
    /// Show each token's id, person, agent and expiry
    List,
    /// End a token, or all of a person's. A running gateway refuses them from the next request on
    Revoke {
        /// A token's id, or a person's name
        which: String,
    },
}

impl Token {
    pub(super) fn run(self, project: &Project) -> Result<ExitStatus> {
        let tokens = Tokens::of(project);
        match self.action {
            Action::Issue { agent, person, days } => {
                ensure!(
                    is_name(&agent) && is_name(&person),
                    "--agent and --person take 1 to {MAX_NAME} visible characters"
                );
                let offers = Driver::open(project)?.keeper().offers(&agent);
                if !offers.iter().flatten().any(|(_, offer)| offer.is_ok()) {
                    terminal::warning(format_args!("the agent {agent} may call no tool yet"));
                }
                let expiry = clock::now()?.unix_ms() + i64::from(days) * DAY_MS;
                let expires_at = Time::from_unix_ms(expiry).context("--days is too large")?;
                terminal::result(tokens.issue(IssuedToken { agent, person, expires_at })?)?;
            }
            Action::List => {
                for (digest, grant) in tokens.all()? {
                    terminal::result(line(&digest, &grant))?;
                }
            }
            Action::Revoke { which } => {
                let mut chosen = tokens.all()?;
                chosen.retain(|(digest, grant)| {
                    (which.len() >= ID_LENGTH && digest.starts_with(&which))
                        || grant.as_ref().is_ok_and(|grant| grant.person == which)
                });
                ensure!(
                    !chosen.is_empty(),
                    "no token has that id or person; `toolstamp token list` shows them"
                );
                for (digest, grant) in chosen {
                    tokens.revoke(&digest)?;
                    terminal::result(format_args!("revoked {}", line(&digest, &grant)))?;
                }
            }
        }
        Ok(ExitStatus::Fine)
    }
}

fn line(digest: &str, grant: &Result<IssuedToken>) -> String {
    let about = match grant {
        Ok(IssuedToken { agent, person, expires_at }) => {
            format!("{person}  as {agent}  until {expires_at}")
        }
        Err(error) => format!("{error:#}"),
    };
    visible(&format!("{digest:.ID_LENGTH$}  {about}")).into_owned()
}
