use std::{
    io::{self, IsTerminal},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use jiff::SignedDuration;
use toolstamp_verifier::{
    Digest, Time, TrustStore,
    documents::{Kind, approval::ApprovalRequest},
    json,
    text::{quoted, visible},
};

use super::{keys::KeyOption, trust::report};
use crate::{
    commands::ExitStatus,
    store::{
        approvals, clock, files,
        project::{self, Project},
    },
    terminal,
};

/// Show a call that awaits approval, and sign an approval of exactly that call
///
/// The request file is all that this needs, so it can be carried to another machine. The approval
/// works once, and only if its key is in .toolstamp/approvers.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  toolstamp approve --key ~/keys/bob.key
  toolstamp approve --key ~/.ssh/id_ed25519.pub --expires-in 1h --out ok.json request.json")]
pub(in crate::commands) struct Approve {
    /// The request [default: the one that is pending in .toolstamp/approvals]
    request: Option<PathBuf>,
    #[command(flatten)]
    key: KeyOption,
    /// Where the approval goes [default: beside the request, where a retry finds it]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// How long the approval lasts, such as 90s, 15m or 2h
    #[arg(long, value_name = "TIME", default_value = "15m")]
    expires_in: SignedDuration,
    /// Do not ask before signing
    #[arg(long, short)]
    yes: bool,
}

impl Approve {
    pub(in crate::commands) fn run(self, project: &Project) -> Result<ExitStatus> {
        ensure!(self.expires_in.is_positive(), "--expires-in must be above zero");
        let path = self.request.map_or_else(|| only_pending(project), Ok)?;
        let request = ApprovalRequest::parse(&files::read_input(&path)?)
            .with_context(|| format!("{} is no approval request", path.display()))?;
        let out = self.out.unwrap_or_else(|| approvals::approval_beside(&path));
        files::ensure_replaceable(&out, "approval", |old| {
            json::read(old).is_ok_and(|old| Kind::of(&old) == Some(Kind::Approval))
        })?;
        show(&request, project).with_context(|| path.display().to_string())?;
        if !self.yes && !confirmed()? {
            terminal::message("Not approved.");
            return Ok(ExitStatus::Refused);
        }

        let signer = self.key.load()?;
        let end = i64::try_from(i128::from(clock::now()?.unix_ms()) + self.expires_in.as_millis());
        let end = end.ok().and_then(Time::from_unix_ms).context("--expires-in is too long")?;
        let mut nonce = [0; 16];
        getrandom::fill(&mut nonce).context("the system gave no random bytes")?;
        let approval = signer.sign(request.approval(nonce, end))?;
        files::write_atomically(&out, format!("{approval:#}\n").as_bytes(), 0o666)?;
        report("approved", &out)?;
        warn_unless_approver(project, signer.public().id());
        Ok(ExitStatus::Fine)
    }
}

fn only_pending(project: &Project) -> Result<PathBuf> {
    match approvals::pending_requests(&project.approvals_dir())?.as_slice() {
        [] => bail!("no request is pending in this project; name the request's file"),
        [only] => Ok(only.clone()),
        several => {
            several.iter().for_each(|path| terminal::message(summary(path)));
            bail!("{} requests are pending; name one", several.len())
        }
    }
}

fn summary(path: &Path) -> String {
    let request = files::read(path).ok().and_then(|bytes| ApprovalRequest::parse(&bytes).ok());
    let about = request.and_then(|request| {
        let (tool, agent) = (request.tool().ok()?.name, quoted(&request.agent));
        Some(format!("{}  {tool} by {agent}", request.requested_at))
    });
    format!("{}  {}", files::shown(path), about.unwrap_or_default())
}

/// Nothing is shortened: the approval covers all of it.
fn show(request: &ApprovalRequest, project: &Project) -> Result<()> {
    let tool = request.tool()?;
    let provenance = project.trust_store().map_or_else(
        |_| "not verified here, for want of a trust store; the gate will verify it".into(),
        |trust| request.provenance(&trust).to_string(),
    );
    let command = tool.run.as_ref().map(|run| serde_json::json!(run.command()).to_string());
    let runs = tool.endpoint().map(|endpoint| format!("at {}", endpoint.url())).or(command);
    let situation = request.situation.as_ref();
    let anywhere = "any: the request is from an earlier release, and names no project or target";
    let facts = [
        ("project", situation.map_or(anywhere, |here| &here.project).into()),
        ("agent", request.agent.clone()),
        ("tool", format!("{} ({} risk): {}", tool.name, tool.risk_tier, tool.description)),
        ("runs", runs.unwrap_or("in the harness".into())),
        ("manifest", provenance),
        ("rules", request.rules.join(", ")),
        ("asked at", request.requested_at.to_string()),
    ];
    let targets = situation.into_iter().flat_map(|here| &here.targets).map(|target| {
        let how = target.access.map_or(target.kind.to_string(), |access| access.to_string());
        ("target", format!("{how} {}", target.value.as_deref().unwrap_or_default()))
    });
    for (label, text) in facts.into_iter().chain(targets) {
        terminal::result(format_args!("{label:9} {}", visible(&text)))?;
    }
    terminal::result("arguments")?;
    for line in format!("{:#}", request.arguments).lines() {
        terminal::result(format_args!("  {}", visible(line)))?;
    }
    Ok(())
}

fn confirmed() -> Result<bool> {
    ensure!(io::stdin().is_terminal(), "there is no terminal to ask on; to approve, pass --yes");
    Ok(terminal::confirm("Approve this one call?")?)
}

fn warn_unless_approver(project: &Project, key: Digest) {
    let files = project::key_files(&project.approvers_dir()).unwrap_or_default();
    let is_approver = TrustStore::from_files(&files).is_ok_and(|keys| keys.get(&key).is_some());
    if project.dir().is_dir() && !is_approver {
        terminal::warning(
            "the key is no approver of this project; add it with `toolstamp trust add --approver NAME.pub`",
        );
    }
}
