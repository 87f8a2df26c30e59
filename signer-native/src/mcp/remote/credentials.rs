//! What proves the user to a remote server, and the removal of it from all that comes back.

use std::{
    borrow::Cow,
    collections::{BTreeMap, BTreeSet},
    env,
    sync::Mutex,
};

use anyhow::{Context, Result};
use reqwest::{
    Url,
    header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue},
};
use serde_json::Value;
use toolstamp_verifier::documents::manifest::Endpoint;

use super::tokens::{Tokens, login_command};
use crate::store::lock;

const REDACTED: &str = "[redacted]";
/// A shorter value is no secret, and would be found in ordinary text.
const MIN_SECRET: usize = 8;

pub(crate) struct Credentials {
    pub(super) endpoint: Endpoint,
    /// With its variables filled in, so it is never shown.
    pub(super) url: Url,
    headers: HeaderMap,
    tokens: Option<Tokens>,
    secrets: Mutex<BTreeSet<String>>,
}

impl Credentials {
    /// The endpoint's variables, and the user's login unless a signed header takes its place.
    pub(crate) fn of(endpoint: &Endpoint) -> Result<Self> {
        let mut credentials = Self::without_login(endpoint)?;
        if takes_login(endpoint) {
            credentials.tokens = Some(Tokens::new(&credentials.url));
        }
        Ok(credentials)
    }

    pub(crate) fn without_login(endpoint: &Endpoint) -> Result<Self> {
        let mut values = BTreeMap::new();
        for name in endpoint.variables() {
            let value = env::var(name).ok().map(|value| value.trim().to_owned());
            let value = value.filter(|value| !value.is_empty()).with_context(|| {
                format!("{} needs the variable {name}; set it for toolstamp", endpoint.url())
            })?;
            values.insert(name, value);
        }
        let mut headers = HeaderMap::new();
        for (name, text) in endpoint.headers() {
            let value = sensitive(&Endpoint::fill(text, &values)).with_context(|| {
                format!("a variable in the header {name} holds a line break or a control character")
            })?;
            headers.insert(HeaderName::try_from(name)?, value);
        }
        let url = Url::parse(&Endpoint::fill(endpoint.url(), &values))?;
        // A variable may hold a scheme and a token, of which a server might repeat only the token.
        let words = values.values().flat_map(|value| value.split(' ')).map(String::from);
        let secrets = words.filter(|word| word.len() >= MIN_SECRET).collect::<BTreeSet<_>>().into();
        Ok(Self { endpoint: endpoint.clone(), url, headers, tokens: None, secrets })
    }

    /// The headers for one request. A token that is due is refreshed first.
    pub(super) async fn headers(&self) -> Result<HeaderMap> {
        let mut headers = self.headers.clone();
        if let Some(tokens) = &self.tokens
            && let Some(token) = tokens.current().await?
        {
            let value = sensitive(&format!("Bearer {token}"));
            headers.insert(AUTHORIZATION, value.context("the login is damaged; log in again")?);
            lock(&self.secrets).extend(Some(token).filter(|token| token.len() >= MIN_SECRET));
        }
        Ok(headers)
    }

    /// Has the next request refresh the token that was sent in these headers.
    pub(super) fn note_refusal(&self, sent: &HeaderMap) {
        let token = || sent.get(AUTHORIZATION)?.to_str().ok()?.strip_prefix("Bearer ");
        if let (Some(tokens), Some(token)) = (&self.tokens, token()) {
            tokens.note_refusal(token);
        }
    }

    /// What to do about a refusal, for which the server may have named the scopes it wants.
    pub(super) fn advice(&self, scopes: Option<&str>) -> String {
        let variables = BTreeSet::from_iter(self.endpoint.variables());
        let check = match variables.is_empty() {
            true => "check the manifest's headers".into(),
            false => {
                format!("check the value of {}", Vec::from_iter(variables.clone()).join(" and "))
            }
        };
        if !takes_login(&self.endpoint) {
            return check;
        }
        // The line is for pasting into a shell, and the scopes are the server's words.
        let is_plain = |c: char| c.is_ascii_alphanumeric() || " :/._-".contains(c);
        let scopes = scopes.filter(|scopes| scopes.len() <= 200 && scopes.chars().all(is_plain));
        let scopes = scopes.map(|scopes| format!(" --scope '{scopes}'")).unwrap_or_default();
        let log_in = format!("run: {}{scopes}", login_command(&self.url));
        if variables.is_empty() { log_in } else { format!("{check}, or {log_in}") }
    }

    /// A message of the server's with no secret in it, however its JSON spells the characters.
    pub(super) fn redact_message<'a>(&self, message: &'a [u8]) -> Cow<'a, [u8]> {
        if lock(&self.secrets).is_empty() {
            return message.into();
        }
        match serde_json::from_slice(message) {
            Ok(mut value) => match self.redact_value(&mut value) {
                true => value.to_string().into_bytes().into(),
                false => message.into(),
            },
            Err(_) => {
                self.redact(&String::from_utf8_lossy(message)).into_owned().into_bytes().into()
            }
        }
    }

    pub(super) fn redact<'a>(&self, text: &'a str) -> Cow<'a, str> {
        // Backwards, so that a secret goes before another that is its beginning.
        lock(&self.secrets).iter().rev().fold(text.into(), |text: Cow<str>, secret| {
            if text.contains(secret) { text.replace(secret, REDACTED).into() } else { text }
        })
    }

    /// Whether it found any.
    fn redact_value(&self, value: &mut Value) -> bool {
        match value {
            Value::String(text) => self.redact_string(text),
            Value::Array(items) => {
                items.iter_mut().fold(false, |found, item| self.redact_value(item) | found)
            }
            Value::Object(members) => {
                let mut found = false;
                for (mut name, mut member) in std::mem::take(members) {
                    found |= self.redact_string(&mut name) | self.redact_value(&mut member);
                    members.insert(name, member);
                }
                found
            }
            _ => false,
        }
    }

    fn redact_string(&self, text: &mut String) -> bool {
        let Cow::Owned(redacted) = self.redact(text) else { return false };
        *text = redacted;
        true
    }
}

/// A URL with a variable is secret, so it can be neither shown nor named to an issuer.
pub(crate) fn takes_login(endpoint: &Endpoint) -> bool {
    let is_taken = |name: &String| name.eq_ignore_ascii_case(AUTHORIZATION.as_str());
    !endpoint.url().contains("${") && !endpoint.headers().keys().any(is_taken)
}

fn sensitive(text: &str) -> Option<HeaderValue> {
    let mut value = HeaderValue::from_bytes(text.as_bytes()).ok()?;
    value.set_sensitive(true);
    Some(value)
}
