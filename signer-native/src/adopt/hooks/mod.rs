//! Puts the hooks into a coding agent's settings, and takes them out again.

mod doctor;

use std::{
    env,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub(super) use self::doctor::examine;
use super::{GATEWAY, config};
use crate::{
    hooks::{Client, shell::quoted},
    store::{files, home},
};

/// Twice what the hook allows itself.
const TIMEOUT_SECONDS: u32 = 60;
/// A client runs the tool after any other failure than this, such as a missing program.
const OR_BLOCK: &str =
    " || { echo 'The toolstamp hook failed, so the call may not run.' >&2; exit 2; }";

/// The hooks of one client, from the moment that its tools are drafted. The record lies outside the
/// project, as a [`Switchover`](super::Switchover) does.
#[derive(Serialize, Deserialize)]
pub(crate) struct HookSetup {
    pub(crate) client: Client,
    agent: String,
    root: PathBuf,
    /// The file's text, if it had any, before the hooks went in, and its text afterwards.
    edit: Option<(Option<String>, String)>,
}

/// From the project's root.
pub(crate) fn settings_file(client: Client) -> &'static str {
    match client {
        Client::Claude => ".claude/settings.json",
        Client::Codex => ".codex/hooks.json",
        Client::Gemini => ".gemini/settings.json",
    }
}

/// The clients that the project shows signs of, and that have no hook of ours.
pub(crate) fn unhooked(root: &Path) -> impl Iterator<Item = Client> {
    Client::ALL.into_iter().filter(move |&client| {
        let has = |name: &str| root.join(name).exists();
        let is_used =
            has(&format!(".{}", client.name())) || (client == Client::Claude && has(".mcp.json"));
        is_used && !is_hooked(root, client)
    })
}

impl HookSetup {
    pub(crate) fn all(root: &Path) -> Result<Vec<Self>> {
        let mut all = Vec::new();
        for path in Client::ALL.into_iter().filter_map(|client| record(root, client).ok()) {
            if let Some(bytes) = files::read_if_present(&path)? {
                let read = serde_json::from_slice(&bytes).ok();
                all.push(
                    read.with_context(|| format!("{} is damaged; move it away", path.display()))?,
                );
            }
        }
        Ok(all)
    }

    /// Notes that the client is to get its hooks once its tools are signed.
    pub(crate) fn prepare(root: &Path, client: Client, agent: &str) -> Result<()> {
        if is_hooked(root, client) {
            return Ok(());
        }
        Self { client, agent: agent.into(), root: root.into(), edit: None }.save()
    }

    pub(crate) fn is_waiting(&self) -> bool {
        self.edit.is_none()
    }

    pub(crate) fn file(&self) -> PathBuf {
        self.root.join(settings_file(self.client))
    }

    pub(crate) fn install(&mut self) -> Result<()> {
        let (file, command) = (self.file(), self.command()?);
        let before = text(&file)?;
        let after = self.edited(before.as_deref().unwrap_or("{}\n"), Some(&command))?;
        files::create_folder(file.parent().unwrap_or(&self.root))?;
        // The record comes first, so that there is never an edit which cannot be undone.
        self.edit = Some((before, after.clone()));
        self.save()?;
        files::write_atomically(&file, after.as_bytes(), 0o666)
    }

    /// Takes the hooks out. Other edits that were made since then stay.
    pub(crate) fn undo(self) -> Result<()> {
        let file = self.file();
        if let Some(((before, after), now)) = self.edit.as_ref().zip(text(&file)?) {
            match if now == *after { before.clone() } else { Some(self.edited(&now, None)?) } {
                Some(text) => files::write_atomically(&file, text.as_bytes(), 0o666)?,
                None => files::remove_if_present(&file)?,
            }
        }
        files::remove_if_present(&record(&self.root, self.client)?)
    }

    /// The file is shared, so it names a path of this machine only if it must.
    fn command(&self) -> Result<String> {
        let program = match super::program::on_path(&self.root) {
            Some(_) => GATEWAY.into(),
            None => quoted(&env::current_exe()?.to_string_lossy()),
        };
        // Claude Code runs a hook wherever its shell has moved to.
        let place = if self.client == Client::Claude { " -C \"$CLAUDE_PROJECT_DIR\"" } else { "" };
        Ok(format!("{program} hook {} --agent {}{place}", self.client.name(), quoted(&self.agent)))
    }

    /// The text with no hook of ours, or with one for each event if there is a command.
    fn edited(&self, text: &str, command: Option<&str>) -> Result<String> {
        let (client, file) = (self.client, self.file());
        let edit = || {
            let (settings, mut lists) = (config::read_settings(&file, text)?, Vec::new());
            for (place, &event) in client.events().iter().enumerate() {
                let mut groups = groups(&settings, event).to_vec();
                groups.retain(|group| our_hook(group, client).is_none());
                groups.extend(command.map(|command| group(client, command, place == 0)));
                lists.push((event, (!groups.is_empty()).then_some(Value::Array(groups))));
            }
            let edits: Vec<_> = lists.iter().map(|(event, list)| (*event, list.as_ref())).collect();
            config::edit_settings(text, "hooks", &edits)
        };
        edit().with_context(|| file.display().to_string())
    }

    fn save(&self) -> Result<()> {
        let path = record(&self.root, self.client)?;
        home::create_private_folder(path.parent().unwrap_or(&path))?;
        files::write_atomically(&path, &serde_json::to_vec_pretty(self)?, 0o600)
    }
}

fn group(client: Client, command: &str, is_before_tool: bool) -> Value {
    let command = format!("{command}{}", if is_before_tool { OR_BLOCK } else { "" });
    let timeout = TIMEOUT_SECONDS * if client == Client::Gemini { 1000 } else { 1 };
    let hook = match client == Client::Claude && is_before_tool {
        true => {
            json!({"type": "command", "command": command, "timeout": timeout, "onFailure": "block"})
        }
        false => json!({"type": "command", "command": command, "timeout": timeout}),
    };
    json!({"hooks": [hook]})
}

fn groups<'a>(settings: &'a Value, event: &str) -> &'a [Value] {
    let list = settings.get("hooks").and_then(|hooks| hooks.get(event)?.as_array());
    list.map_or(&[], Vec::as_slice)
}

/// The group's only hook, if that is ours.
fn our_hook(group: &Value, client: Client) -> Option<&Value> {
    let [hook] = group.get("hooks")?.as_array()?.as_slice() else { return None };
    let command = hook.get("command")?.as_str()?;
    (command.contains(GATEWAY) && command.contains(&format!(" hook {} ", client.name())))
        .then_some(hook)
}

fn is_hooked(root: &Path, client: Client) -> bool {
    let settings = settings(&root.join(settings_file(client))).unwrap_or_default();
    let has = |event: &&str| groups(&settings, event).iter().any(|g| our_hook(g, client).is_some());
    client.events().iter().all(has)
}

/// A missing file has none.
fn settings(file: &Path) -> Result<Value> {
    let read = text(file)?.map(|text| config::read_settings(file, &text)).transpose();
    Ok(read.with_context(|| file.display().to_string())?.unwrap_or_default())
}

fn text(file: &Path) -> Result<Option<String>> {
    let text = files::read_if_present(file)?.map(String::from_utf8).transpose();
    text.with_context(|| format!("{} is not UTF-8; save it as that", file.display()))
}

fn record(root: &Path, client: Client) -> Result<PathBuf> {
    let state = home::state().context("there is no home folder; set XDG_STATE_HOME")?;
    Ok(state.join("toolstamp/hooked").join(home::name_for(root)).join(client.name()))
}
