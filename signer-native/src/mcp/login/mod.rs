//! A person's OAuth login. `rmcp` does discovery, registration, PKCE and the issuer checks.

mod callback;

use anyhow::{Context, Result, bail, ensure};
use reqwest::Url;
use rmcp::transport::auth::{
    AuthorizationManager, AuthorizationMetadata, AuthorizationRequest, AuthorizationSession,
};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::task::spawn_blocking;
use toolstamp_verifier::{
    documents::manifest::{Endpoint, is_confidential},
    text::quoted,
};

use self::callback::{Callback, parameter};
use super::{
    remote::{Failure, Grant, http, takes_login},
    session::Session,
};
use crate::store::logins::{self, Login};

/// What the user may know that discovery cannot find.
pub(crate) struct LoginOptions {
    pub(crate) scopes: Vec<String>,
    pub(crate) client_id: Option<String>,
    pub(crate) client_secret: Option<String>,
    pub(crate) issuer: Option<String>,
    pub(crate) port: u16,
    pub(crate) allows_private_addresses: bool,
}

/// A login that waits for the person.
pub(crate) struct PendingLogin {
    /// Where the person consents.
    pub(crate) page: Url,
    url: Url,
    callback: Callback,
    session: AuthorizationSession,
    metadata: AuthorizationMetadata,
    client_id: String,
    client_secret: Option<String>,
}

impl PendingLogin {
    pub(crate) async fn begin(endpoint: &Endpoint, options: LoginOptions) -> Result<Self> {
        ensure!(
            takes_login(endpoint),
            "this server gets its credentials from its manifests, so it takes no login"
        );
        let url = confidential(endpoint.url())?;
        let challenge = challenge(endpoint).await?;
        http::choose_cryptography();
        let mut manager = match options.allows_private_addresses {
            true => AuthorizationManager::new_allowing_private_addresses(url.clone()).await?,
            false => AuthorizationManager::new(url.clone()).await?,
        };
        options.issuer.map(|issuer| manager.set_expected_issuer(issuer)).transpose()?;
        let found = manager.resolve_metadata_from_challenge(challenge.as_deref()).await;
        let found = found.context("cannot find out where to log in")?;
        ensure!(
            challenge.is_some() || found.source.is_discovered(),
            "the server asks for no login, and names no place for one"
        );
        let metadata = found.metadata;
        let endpoints = [&metadata.authorization_endpoint, &metadata.token_endpoint];
        for endpoint in endpoints.into_iter().chain(&metadata.registration_endpoint) {
            confidential(endpoint)?;
        }
        manager.set_metadata(metadata.clone());

        let mut scopes = options.scopes;
        if scopes.is_empty() {
            scopes = manager.select_initial_scopes(&[]).await;
        }
        // A login for one more scope must not lose those that other tools need.
        let earlier = logins::read(url.as_str()).ok().flatten();
        let earlier = earlier.filter(|login| login.token_endpoint == metadata.token_endpoint);
        scopes.extend(earlier.into_iter().flat_map(|login| login.scopes));
        scopes.sort();
        scopes.dedup();

        let callback = Callback::listen(options.port).await?;
        let (client_id, client_secret) = match options.client_id {
            Some(id) => (id, options.client_secret),
            None => {
                let scopes: Vec<_> = scopes.iter().map(String::as_str).collect();
                let client = manager.register_client("Toolstamp", callback.url.as_str(), &scopes);
                let client = client.await.context(
                    "cannot register with the issuer; register an app there, and pass --client-id",
                )?;
                (client.client_id, client.client_secret)
            }
        };
        let mut request = AuthorizationRequest::new(callback.url.as_str())
            .with_initial_scope_selection()
            .with_scopes(scopes)
            .with_preregistered_client(&client_id);
        request.client_secret.clone_from(&client_secret);
        let session = AuthorizationSession::new(manager, request).await.map_err(|(_, why)| why)?;
        let page = Url::parse(&session.auth_url)?;
        Ok(Self { page, url, callback, session, metadata, client_id, client_secret })
    }

    /// The URL to which the issuer sent the browser back.
    pub(crate) async fn visit(&self) -> Result<Url> {
        self.callback.visit(&parameter(&self.page, "state").unwrap_or_default()).await
    }

    /// Trades the code in that URL for tokens, and stores them.
    pub(crate) async fn finish(self, visit: &Url) -> Result<()> {
        if let Some(code) = parameter(visit, "error") {
            let why = parameter(visit, "error_description").unwrap_or(code);
            bail!("the login was refused: {}", quoted(&why));
        }
        let granted = self.session.handle_callback_url(visit.as_str()).await?;
        let grant = Grant::deserialize(json!(granted)).ok().context("the issuer gave no token")?;
        let methods = self.metadata.additional_fields.get("token_endpoint_auth_methods_supported");
        let offers =
            |method| methods.and_then(Value::as_array).is_some_and(|m| m.contains(&method));
        let scopes = parameter(&self.page, "scope").unwrap_or_default();
        let login = Login {
            resource: parameter(&self.page, "resource").unwrap_or_else(|| self.url.to_string()),
            url: self.url.into(),
            posts_secret: offers("client_secret_post".into())
                && !offers("client_secret_basic".into()),
            token_endpoint: self.metadata.token_endpoint,
            client_id: self.client_id,
            client_secret: self.client_secret,
            scopes: scopes.split_whitespace().map(Into::into).collect(),
            refresh_at: grant.refresh_at(),
            access_token: grant.access_token,
            refresh_token: grant.refresh_token,
        };
        spawn_blocking(move || logins::hold(&login.url)?.write(&login)).await?
    }
}

/// What the server says to a stranger. Some turn away only calls, and say nothing here.
async fn challenge(endpoint: &Endpoint) -> Result<Option<String>> {
    let asked = async {
        let session = Session::connect_as_stranger(endpoint).await?;
        let listed = session.tools().await;
        session.close().await;
        listed
    };
    match asked.await.map_err(anyhow::Error::downcast) {
        Err(Ok(Failure::Unauthorized { challenge, .. })) => Ok(Some(challenge.unwrap_or_default())),
        Err(Ok(failure @ (Failure::Unreachable { .. } | Failure::Redirected(_)))) => bail!(failure),
        _ => Ok(None),
    }
}

fn confidential(text: &str) -> Result<Url> {
    let url = Url::parse(text).ok().filter(is_confidential);
    url.with_context(|| format!("a login needs https, and {} does not have it", quoted(text)))
}
