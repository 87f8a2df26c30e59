//! Finds out whether a client will run its hooks. One that does not says nothing.

use std::{
    env,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};
use toolstamp_verifier::Digest;

use super::{groups, our_hook, settings, settings_file};
use crate::{
    confine::find_program,
    hooks::{Client, shell::CODEX_SOCKETS},
};

/// What Codex takes a hook's timeout to be if it has none.
const CODEX_TIMEOUT: u32 = 600;

/// The error says why not, and what to do.
pub(in crate::adopt) fn examine(root: &Path, client: Client) -> Result<()> {
    let file = root.join(settings_file(client));
    let (own, home) = (settings(&file)?, env::home_dir().unwrap_or_default());
    for &event in client.events() {
        let is_for_all = |group: &Value| {
            group
                .get("matcher")
                .and_then(Value::as_str)
                .is_none_or(|m| ["", "*", ".*"].contains(&m))
        };
        let mut listed = groups(&own, event).iter().enumerate();
        let found = listed.find_map(|(place, group)| {
            Some((place, our_hook(group, client).filter(|_| is_for_all(group))?))
        });
        let (place, hook) = found.with_context(|| {
            format!(
                "it has no {event} hook for every tool; run `toolstamp adopt --hooks {}`, then `toolstamp review`",
                client.name()
            )
        })?;
        let command = hook.get("command").and_then(Value::as_str).unwrap_or_default();
        let program = shlex::Shlex::new(command).next().unwrap_or_default();
        ensure!(
            find_program(&program, root).is_ok_and(|path| path.exists()),
            "it will not find {program}, so every call is blocked; put toolstamp on PATH"
        );
        match client {
            Client::Claude => {}
            Client::Codex => codex_trusts(root, &home, (&file, event, place), hook)?,
            Client::Gemini => {
                for file in [&file, &home.join(settings_file(client))] {
                    let off = settings(file)?.pointer("/hooksConfig/disabled").cloned();
                    let off = off.as_ref().and_then(Value::as_array);
                    if off.is_some_and(|off| off.contains(&json!(command))) {
                        bail!(
                            "hooksConfig.disabled in {} names the hook; remove that",
                            file.display()
                        );
                    }
                }
            }
        }
    }
    let (switch, off, files) = match client {
        Client::Claude => {
            let local = root.join(".claude/settings.local.json");
            ("/disableAllHooks", true, vec![local, file, home.join(settings_file(client))])
        }
        Client::Codex => {
            ("/features/hooks", false, vec![root.join(".codex/config.toml"), codex_config(&home)])
        }
        Client::Gemini => {
            ("/hooksConfig/enabled", false, vec![file, home.join(settings_file(client))])
        }
    };
    // The first file that says anything counts.
    for file in files {
        if let Some(said) = settings(&file)?.pointer(switch) {
            ensure!(*said != off, "{switch} in {} switches hooks off; remove it", file.display());
            break;
        }
    }
    if client == Client::Codex {
        let both = [settings(&root.join(".codex/config.toml"))?, settings(&codex_config(&home))?];
        let said = |pointer: &str| both.iter().find_map(|config| config.pointer(pointer));
        ensure!(
            said("/sandbox_workspace_write/network_access") == Some(&json!(true))
                || said("/sandbox_mode") == Some(&json!("danger-full-access")),
            CODEX_SOCKETS
        );
    }
    Ok(())
}

/// Codex notes a digest of each hook that its user has trusted, under the hook's place.
fn codex_trusts(
    root: &Path,
    home: &Path,
    (file, event, place): (&Path, &str, usize),
    hook: &Value,
) -> Result<()> {
    let config = settings(&codex_config(home))?;
    let level = |folder: &Path| config.get("projects")?.get(folder.to_str()?)?.get("trust_level");
    ensure!(
        root.ancestors().find_map(level).is_some_and(|level| level == "trusted"),
        "it skips the hooks of a project that you have not trusted; start codex here, and trust it"
    );
    let words = event.chars().flat_map(|c| c.is_uppercase().then_some('_').into_iter().chain([c]));
    let name = words.skip(1).collect::<String>().to_lowercase();
    let timeout = hook.get("timeout").cloned().unwrap_or(json!(CODEX_TIMEOUT));
    let hook = json!({"type": "command", "command": hook.get("command"), "timeout": timeout, "async": false});
    let digest = Digest::of_value(&json!({"event_name": name, "hooks": [hook]}));
    let key = format!("{}:{name}:{place}:0", file.display());
    let noted = |member: &str| config.pointer("/hooks/state")?.get(&key)?.get(member);
    ensure!(
        noted("trusted_hash") == Some(&json!(format!("sha256:{}", digest.hex())))
            && noted("enabled") != Some(&json!(false)),
        "it skips the {event} hook until you trust it as it stands; start codex here, and type /hooks"
    );
    Ok(())
}

fn codex_config(home: &Path) -> PathBuf {
    env::var_os("CODEX_HOME").map_or_else(|| home.join(".codex"), PathBuf::from).join("config.toml")
}
