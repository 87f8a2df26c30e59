//! The confined shell: the command that a hook gives the client, and what that command does.

use std::{
    env, fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Map, Value};
use tempfile::NamedTempFile;
use tokio_util::sync::CancellationToken;
use toolstamp_verifier::{
    documents::record::{Outcome, Status},
    project::{Progress, Ticket},
    shell::simple_commands,
};

use super::{Client, Event};
use crate::{
    confine::{Exit, Plan, Process},
    dispatch::Driver,
    runtime,
    store::{files, project::Project},
    terminal,
};

/// The script of a shell's manifest. It starts where the client is, and tells where it ended.
pub(super) const SCRIPT: &str = r#"cd -- "${TOOLSTAMP_FROM:-.}" || exit; trap 'pwd -P >"${TOOLSTAMP_TO:-/dev/null}"' EXIT; eval "shift; $1""#;
/// Why no command runs in Codex's sandbox as it comes.
pub(crate) const CODEX_SOCKETS: &str = "Codex's sandbox refuses the sockets that confinement needs; a person can set network_access = true under [sandbox_workspace_write] in Codex's config.toml, and commands are then held to the scope's hosts instead";
/// What shells give for a command that was ended by a signal, less the signal.
const SIGNALLED: i32 = 128;

/// The key that the call is held under, and the input that takes it up. The command stays in
/// sight, for the person whom the client asks.
pub(super) fn rewrite(
    client: Client,
    event: &Event,
    root: &Path,
) -> Result<(String, Map<String, Value>)> {
    let command = event.text("command").context("the call has no command")?;
    let mut random = [0; 8];
    getrandom::fill(&mut random).ok().context("the system gives no random bytes")?;
    let key = format!("{:016x}", u64::from_ne_bytes(random));
    let word = |path: &Path| path.to_str().map(quoted).context("a path is not UTF-8");
    let (program, place) = (word(&env::current_exe()?)?, word(root)?);
    let mut line = format!("{program} shell -C {place} {key}");
    // Only Claude Code keeps the directory that a command ends in.
    let is_background = event.tool_input.get("run_in_background") == Some(&Value::Bool(true));
    if client == Client::Claude && !is_background && may_move(command) {
        line += &format!(" --mark -- {} && cd -P {}", quoted(command), word(&mark(root, &key))?);
    } else {
        line += &format!(" -- {}", quoted(command));
    }
    let mut input = event.tool_input.clone();
    input.insert("command".into(), line.into());
    Ok((key, input))
}

/// Decides a held command for good, runs it on this process's streams, and gives its exit status.
pub(crate) fn run(project: &Project, key: &str, command: &str, marks: bool) -> Result<u8> {
    ensure!(env::var_os("CODEX_SANDBOX_NETWORK_DISABLED").is_none(), CODEX_SOCKETS);
    let gate = Driver::open(project)?;
    let progress = gate.keeper().take_up(key).context(
        "no hook holds this command: it has run already, or the client's own sandbox keeps .toolstamp/ from being written",
    )?;
    let ticket = match gate.settle_here(progress) {
        Progress::Allowed(ticket) => *ticket,
        Progress::Refused(refusal) => {
            bail!("Toolstamp {}: {}", refusal.decision.reason, refusal.decision.detail)
        }
        _ => bail!("the command could not be decided"),
    };
    let ran = runtime::run(async |stop| supervise(&ticket, gate.root(), command, stop).await);
    let outcome = ran.as_ref().map_or(Outcome::of(Status::NotStarted), |(ended, _)| ended.clone());
    let Outcome { exit_code, signal, .. } = gate.finish(ticket, outcome);
    let (_, last) = ran?;
    if marks && exit_code == Some(0) {
        let last = last.filter(|last| last.is_absolute() && last.is_dir());
        symlink(last.map_or_else(env::current_dir, Ok)?, mark(gate.root(), key))?;
    }
    let status = exit_code.unwrap_or(SIGNALLED + signal.unwrap_or(libc::SIGTERM));
    Ok(status.try_into().unwrap_or(u8::MAX))
}

/// Gives the outcome, and the directory that the shell ended in.
async fn supervise(
    ticket: &Ticket,
    root: &Path,
    command: &str,
    stop: CancellationToken,
) -> Result<(Outcome, Option<PathBuf>)> {
    let judged = ticket.permit().arguments().get("command").and_then(Value::as_str);
    ensure!(judged == Some(command), "this is not the command that the hook was shown");
    let (from, to) = (env::current_dir()?, NamedTempFile::new()?);
    let seat = |plan: &mut Plan| {
        plan.environment.push(("TOOLSTAMP_FROM".into(), from.into()));
        plan.environment.push(("TOOLSTAMP_TO".into(), to.path().into()));
        plan.extra_write.push(to.path().into());
    };
    let mut process = Process::start_on_own_streams(ticket, root, seat).await?;
    let seen = process.observe();
    let exit = stop.run_until_cancelled(process.exit()).await;
    let status = match exit {
        None => Status::Cancelled,
        Some(Exit { code: Some(0), .. }) => Status::Ok,
        Some(_) => Status::Failed,
    };
    let Exit { code: exit_code, signal } = exit.unwrap_or_default();
    let confinement = std::mem::take(&mut process.confinement);
    let mut outcome = Outcome { exit_code, signal, confinement, ..Outcome::of(status) };
    process.conclude(seen, &mut outcome).iter().for_each(terminal::warning);
    process.end().await;
    let last = files::read(to.path()).ok().and_then(|bytes| String::from_utf8(bytes).ok());
    let last = last.and_then(|text| fs::canonicalize(text.strip_suffix('\n')?).ok());
    Ok((outcome, last))
}

/// A link to the directory that a command ended in, for the client's own shell to follow.
fn mark(root: &Path, key: &str) -> PathBuf {
    root.join(".toolstamp/calls").join(key)
}

fn may_move(command: &str) -> bool {
    simple_commands(command).iter().any(|one| {
        let program = one.as_ref().and_then(|one| one.split(' ').next());
        program.is_none_or(|program| ["cd", "pushd", "popd", "source", "."].contains(&program))
    })
}

/// One word of a shell command. Inside single quotes, no shell gives any character a meaning.
pub(crate) fn quoted(text: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "/._-".contains(c);
    match !text.is_empty() && text.chars().all(is_plain) {
        true => text.into(),
        false => format!("'{}'", text.replace('\'', r"'\''")),
    }
}
