//! Turns a remote server's entry into an endpoint, with a variable in the place of each secret.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use toolstamp_verifier::documents::manifest::Endpoint;

use super::{ClientConfig, entry::Entry, references::fill};
use crate::secrets;

/// `carry` takes a name to try and a text that stays in the client's file, and gives the variable
/// that will hold it.
pub(super) fn endpoint(
    url: &str,
    entry: &Entry,
    config: &ClientConfig,
    mut carry: impl FnMut(&str, &str) -> String,
) -> Result<Endpoint> {
    ensure!(
        entry.others.get("type").is_none_or(|kind| kind != "sse"),
        "it uses the old HTTP+SSE transport; give it the server's Streamable HTTP URL, and \"type\": \"http\""
    );
    ensure!(
        !entry.others.contains_key("headersHelper"),
        "the gateway runs no headersHelper; give its headers from variables"
    );
    let mut sign = |written: &str, is_open: &dyn Fn(&str) -> bool, label: &str| {
        let filled = fill(written, config);
        let open = filled.value.filter(|value| !filled.is_personal && is_open(value));
        open.unwrap_or_else(|| reference(&carry(variable_in(written).unwrap_or(label), written)))
    };

    let url = spelt_out(url, config)?;
    let (scheme, rest) = url.split_once("://").context("its url is not a URL; correct it")?;
    let (authority, rest) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
    let authority = fill(authority, config).value.context(UNSET)?;
    let mut signed = format!("{scheme}://{authority}");
    for (index, piece) in rest.split_inclusive(['/', '?', '&']).enumerate() {
        let (part, end) = piece.split_at(piece.trim_end_matches(['/', '?', '&']).len());
        let (name, value) = part.split_at(part.find('=').map_or(0, |at| at + 1));
        let is_open = |value: &str| !secrets::is_secret_argument("", &format!("{name}{value}"));
        // With a space a label is no name of its own, so the variable is named after the server.
        signed.extend([name, &sign(value, &is_open, &format!("url {index}")), end]);
    }

    let mut headers =
        inherited(entry).map(|(name, value, _)| (name, value)).collect::<BTreeMap<_, _>>();
    for (name, written) in table(entry, "headers").chain(table(entry, "http_headers")) {
        let is_scheme = |word: &&str| written.starts_with(*word);
        let scheme =
            ["Bearer ", "Basic ", "Token "].into_iter().find(is_scheme).unwrap_or_default();
        let is_open = |value: &str| secrets::is_plain_value(name, value);
        let value = written.strip_prefix(scheme).unwrap_or(written);
        let value = sign(value, &is_open, &format!("header {name}"));
        headers.insert(name.into(), format!("{scheme}{value}"));
    }
    Ok(Endpoint::new(&signed, &headers)?)
}

/// The headers that Codex fills from its own environment: each name, value and variable.
pub(super) fn inherited(entry: &Entry) -> impl Iterator<Item = (String, String, &str)> {
    let token = entry.others.get("bearer_token_env_var").and_then(Value::as_str);
    let token =
        token.map(|name| ("Authorization".into(), format!("Bearer {}", reference(name)), name));
    let others = table(entry, "env_http_headers");
    others.map(|(header, name)| (header.into(), reference(name), name)).chain(token)
}

const UNSET: &str = "its url depends on a variable that is not set";

/// The scheme and host are signed, so a reference that gives them is filled in now.
fn spelt_out(url: &str, config: &ClientConfig) -> Result<String> {
    if url.starts_with("http") {
        return Ok(url.into());
    }
    let filled = fill(url, config).value.context(UNSET)?;
    ensure!(
        !secrets::is_secret_argument("", &filled),
        "its url comes from a variable, and holds a secret; write the url out, with a variable for the secret alone"
    );
    Ok(filled)
}

fn table<'a>(entry: &'a Entry, member: &str) -> impl Iterator<Item = (&'a str, &'a str)> + use<'a> {
    let members = entry.others.get(member).and_then(Value::as_object).into_iter().flatten();
    members.filter_map(|(name, value)| Some((name.as_str(), value.as_str()?)))
}

/// The name in a text that is one reference and nothing else.
fn variable_in(written: &str) -> Option<&str> {
    let inside = written.strip_prefix("${")?.strip_suffix('}')?;
    let name = inside.strip_prefix("env:").unwrap_or(inside);
    name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_').then_some(name)
}

fn reference(name: &str) -> String {
    format!("${{{name}}}")
}
