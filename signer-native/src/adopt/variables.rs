//! The gateway's environment. One process takes the place of all the servers, so their secrets
//! share one set of names.

use std::{
    collections::{BTreeMap, BTreeSet},
    env,
    path::PathBuf,
};

use anyhow::{Context, Result};

use super::{ClientConfig, GatewayEntry, references::fill};
use crate::secrets;
use crate::store::files;

/// The starts of names that would steer the gateway itself.
const RESERVED: [&str; 12] = [
    "DYLD_",
    "GIT_",
    "LD_",
    "TOOLSTAMP_",
    "XDG_",
    "SSL_CERT_",
    "SSH_",
    "TMPDIR",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "ALL_PROXY",
    "SOURCE_DATE_EPOCH",
];
/// What a server gets for a value that only the client knows. Most list their tools with any token.
const STAND_IN: &str = "unset";

#[derive(Default)]
pub(crate) struct Variables(BTreeMap<String, Variable>);

struct Variable {
    value: Option<String>,
    written: String,
    /// The servers that take it.
    prefixes: BTreeSet<String>,
}

impl Variables {
    /// Those that the gateway's entries in these files set already.
    pub(crate) fn of_gateways(configs: &[ClientConfig]) -> Self {
        let mut variables = Self::default();
        for (config, gateway) in configs.iter().filter_map(|c| Some((c, GatewayEntry::of(c)?))) {
            let set = gateway.entry.variables().map(|(name, text)| (name.to_owned(), text));
            variables.take(config, set, gateway.entry.env_file.as_deref());
        }
        variables
    }

    /// Adds an entry's `env` and `envFile`.
    pub(super) fn take(
        &mut self,
        config: &ClientConfig,
        set: impl Iterator<Item = (String, String)>,
        file: Option<&str>,
    ) {
        let set = set.map(|(name, text)| (name, fill(&text, config).value, text));
        let filed = file.into_iter().flat_map(|file| read_file(file, config).unwrap_or_default());
        let filed = filed.map(|(name, value)| (name, Some(value.clone()), value));
        for (name, value, written) in set.chain(filed).filter(|(name, ..)| !is_reserved(name)) {
            self.0.entry(name).or_insert(Variable { value, written, prefixes: BTreeSet::new() });
        }
    }

    /// The name under which the gateway holds this value: the server's own, if that is free.
    pub(super) fn claim(
        &mut self,
        prefix: &str,
        wanted: &str,
        written: &str,
        value: Option<String>,
    ) -> String {
        let legal = |c: char| if c.is_ascii_alphanumeric() { c.to_ascii_uppercase() } else { '_' };
        let own: String = format!("MCP_{prefix}_{wanted}").chars().map(legal).collect();
        let fits = |name: &String| {
            !is_reserved(name)
                && self.0.get(name).is_none_or(|held| {
                    let is_same =
                        held.value == value && (value.is_some() || held.written == written);
                    is_same || held.prefixes.contains(prefix)
                })
        };
        let numbered = (2..u32::MAX).map(|number| format!("{own}_{number}"));
        let names = [wanted.to_owned(), own.clone()].into_iter().filter(|name| is_name(name));
        let name = names.chain(numbered).find(fits).unwrap_or_else(|| own.clone());
        let new = Variable { value, written: written.into(), prefixes: BTreeSet::new() };
        self.0.entry(name.clone()).or_insert(new).prefixes.insert(prefix.into());
        name
    }

    /// The name of a secret that this text repeats, as it is or as JSON spells it.
    pub(super) fn secret_in(&self, text: &str) -> Option<&str> {
        let in_json = |value| text.contains(serde_json::json!(value).to_string().trim_matches('"'));
        self.secrets()
            .find(|&(_, value)| text.contains(value) || in_json(value))
            .map(|(name, _)| name)
    }

    /// The text with each secret's name in the place of its value.
    pub(crate) fn redacted(&self, text: &str) -> String {
        self.secrets()
            .fold(text.into(), |text, (name, value)| text.replace(value, &format!("${name}")))
    }

    fn secrets(&self) -> impl Iterator<Item = (&str, &str)> {
        let known =
            self.0.iter().filter_map(|(name, held)| Some((&**name, held.value.as_deref()?)));
        known.filter(|(name, value)| secrets::is_telling(name, value))
    }

    /// Gives this process the environment that the gateway will have, and returns the names that
    /// got a stand-in. Call it before any other thread starts.
    pub(crate) fn export(&self) -> Vec<&str> {
        let mut unknown = Vec::new();
        for (name, held) in self.0.iter().filter(|(name, _)| is_name(name)) {
            let value = held.value.clone().or_else(|| env::var(name).ok());
            unknown.extend(value.is_none().then_some(name.as_str()));
            let value = value.as_deref().unwrap_or(STAND_IN).replace('\0', "");
            #[expect(unsafe_code, reason = "servers get their variables from this process")]
            // SAFETY: no other thread runs yet, so none can be reading the environment.
            unsafe {
                env::set_var(name, value);
            }
        }
        unknown
    }
}

/// The variables in an entry's `envFile`.
pub(super) fn read_file(written: &str, config: &ClientConfig) -> Result<Vec<(String, String)>> {
    let path = file_path(written, config)?;
    let bytes = files::read(&path)?;
    let lines = dotenvy::from_read_iter(bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&bytes));
    // The parser's own message repeats the line.
    let read = lines.collect::<Result<_, _>>().ok();
    read.with_context(|| {
        format!(
            "{} has a line that is not NAME=VALUE; put quotes around a value with spaces",
            path.display()
        )
    })
}

pub(super) fn file_path(written: &str, config: &ClientConfig) -> Result<PathBuf> {
    let path =
        fill(written, config).value.context("its envFile depends on a variable that is not set")?;
    Ok(config.root().join(path).components().collect())
}

fn is_reserved(name: &str) -> bool {
    let name = name.to_ascii_uppercase();
    name == "PATH" || name == "HOME" || RESERVED.iter().any(|start| name.starts_with(start))
}

fn is_name(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}
