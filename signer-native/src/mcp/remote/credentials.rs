//! What proves the user to a remote server, and the removal of it from all that comes back.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Mutex,
};

use anyhow::{Context, Result};
use reqwest::{
    Url,
    header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue},
};
use toolstamp_verifier::documents::manifest::Endpoint;

use super::tokens::{Tokens, login_command};
use crate::{
    secrets::{self, Masker},
    store::lock,
};

/// A shorter value is no secret, and would be found in ordinary text.
const MIN_SECRET: usize = 8;

pub(crate) struct Credentials {
    pub(super) endpoint: Endpoint,
    /// With its variables filled in, so it is never shown.
    pub(super) url: Url,
    headers: HeaderMap,
    tokens: Option<Tokens>,
    /// Its own alone, so that its definitions do not depend on what else is running.
    secrets: Mutex<Masker>,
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
            let value = crate::store::variables::get(name)
                .and_then(|value| Some(value.to_str()?.trim().to_owned()));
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
        let credentials = Self {
            endpoint: endpoint.clone(),
            url,
            headers,
            tokens: None,
            secrets: Mutex::default(),
        };
        for (name, value) in &values {
            secrets::note_variable(name, value);
            // A variable may hold a scheme and a token, of which a server might repeat only the token.
            value.split(' ').for_each(|word| credentials.mask(word));
        }
        Ok(credentials)
    }

    /// The headers for one request. A token that is due is refreshed first.
    pub(super) async fn headers(&self) -> Result<HeaderMap> {
        let mut headers = self.headers.clone();
        if let Some(tokens) = &self.tokens
            && let Some(token) = tokens.current().await?
        {
            let value = sensitive(&format!("Bearer {token}"));
            headers.insert(AUTHORIZATION, value.context("the login is damaged; log in again")?);
            secrets::note_variable("token", &token);
            self.mask(&token);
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

    /// Removes the secrets that the server was sent.
    pub(super) fn masker(&self) -> Masker {
        lock(&self.secrets).clone()
    }

    fn mask(&self, secret: &str) {
        if secret.len() >= MIN_SECRET {
            lock(&self.secrets).add(secret);
        }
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
