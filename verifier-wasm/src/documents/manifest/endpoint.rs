//! Where a remote MCP server is, and the headers that it is sent.
//!
//! `${NAME}` stands for an environment variable, so that no secret is signed. It cannot stand in
//! the scheme, host or port: the signature alone decides who receives a secret.

use std::collections::{BTreeMap, BTreeSet};

use url::{Host, Url};

use crate::base::{Invalid, text::quoted};

/// Real configurations have up to four.
const MAX_HEADERS: usize = 100;
/// These decide where a request goes and where it ends.
const RESERVED_HEADERS: [&str; 4] = ["connection", "content-length", "host", "transfer-encoding"];

/// A checked URL and headers, with their variables not yet filled in.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Endpoint {
    url: String,
    headers: BTreeMap<String, String>,
    origin: Url,
}

impl Endpoint {
    /// The pointer of a refusal is `/url` or `/headers`.
    pub fn new(url: &str, headers: &BTreeMap<String, String>) -> Result<Self, Invalid> {
        let origin = origin(url).map_err(|problem| Invalid::at("/url", problem))?;
        if headers.len() > MAX_HEADERS {
            return Err(Invalid::at("/headers", format!("has over {MAX_HEADERS} members")));
        }
        let mut names = BTreeSet::new();
        for (name, value) in headers {
            let is_new = names.insert(name.to_ascii_lowercase());
            let checked = if is_new { check_header(name, value) } else { Err("is given twice") };
            checked.map_err(|problem| {
                Invalid::at("/headers", format!("{} {problem}", quoted(name)))
            })?;
        }
        let endpoint = Self { url: url.into(), headers: headers.clone(), origin };
        if endpoint.variables().next().is_some() && !is_confidential(&endpoint.origin) {
            let problem = "would carry a variable's value over the network unencrypted; use https";
            return Err(Invalid::at("/url", problem));
        }
        Ok(endpoint)
    }

    /// The URL as it was signed, which is safe to show.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// The headers as they were signed.
    pub fn headers(&self) -> &BTreeMap<String, String> {
        &self.headers
    }

    /// The scheme, host and port.
    pub fn origin(&self) -> &Url {
        &self.origin
    }

    /// The name of each variable that it uses.
    pub fn variables(&self) -> impl Iterator<Item = &str> {
        self.headers.values().chain([&self.url]).flat_map(|text| variables(text))
    }

    /// The URL or a header's value, with each variable replaced by its entry in `values`.
    pub fn fill(text: &str, values: &BTreeMap<&str, String>) -> String {
        let mut pieces = text.split("${");
        let mut filled = pieces.next().unwrap_or_default().to_owned();
        for (name, rest) in pieces.filter_map(|piece| piece.split_once('}')) {
            filled.extend([values.get(name).map_or("", String::as_str), rest]);
        }
        filled
    }
}

/// Whether the URL names this machine, by a name that needs no look-up.
pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(ip)) => ip.is_loopback(),
        Some(Host::Ipv6(ip)) => ip.is_loopback(),
        None => false,
    }
}

/// Whether a secret may be sent there: it is encrypted, or never leaves the machine.
pub fn is_confidential(url: &Url) -> bool {
    url.scheme() == "https" || (url.scheme() == "http" && is_loopback(url))
}

fn is_header_name(name: &str) -> bool {
    let is_legal = |byte: u8| byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&byte);
    !name.is_empty() && name.bytes().all(is_legal)
}

fn origin(text: &str) -> Result<Url, &'static str> {
    const EXPECTED: &str = "expected a URL such as \"https://example.com/mcp\"";
    let (scheme, rest) = text.split_once("://").ok_or(EXPECTED)?;
    let authority = rest.split(['/', '?']).next().unwrap_or_default();
    if !matches!(scheme, "http" | "https") {
        return Err(EXPECTED);
    }
    if text.contains(|c: char| matches!(c, '\\' | '#') || c.is_whitespace() || c.is_control()) {
        return Err("holds a space, a backslash, a control character or a fragment");
    }
    if authority.contains('@') {
        return Err("holds a user's name or password; send those in a header, from a variable");
    }
    if authority.contains('$') {
        return Err("has a variable in its host or port, which must be signed; write them out");
    }
    check_variables(text)?;
    Url::parse(&format!("{scheme}://{authority}")).map_err(|_| EXPECTED)
}

fn check_header(name: &str, value: &str) -> Result<(), &'static str> {
    let lowercase = name.to_ascii_lowercase();
    if !is_header_name(name) {
        return Err("is not a header's name");
    }
    if RESERVED_HEADERS.contains(&lowercase.as_str()) || lowercase.starts_with("mcp-") {
        return Err("is set by the protocol; leave it out");
    }
    if value.contains(char::is_control) {
        return Err("holds a control character");
    }
    check_variables(value)
}

fn check_variables(text: &str) -> Result<(), &'static str> {
    let is_name = |name: &&str| {
        !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
    };
    if variables(text).filter(is_name).count() != text.matches("${").count() {
        return Err("has a \"${\" that starts no variable; write one as ${NAME}");
    }
    Ok(())
}

fn variables(text: &str) -> impl Iterator<Item = &str> {
    text.split("${").skip(1).filter_map(|piece| Some(piece.split_once('}')?.0))
}
