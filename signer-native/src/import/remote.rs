//! A remote server that is being imported.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use reqwest::Url;
use serde_json::{Value, json};
use toolstamp_verifier::{Digest, documents::manifest::Endpoint, text::quoted};

use super::arguments::{any_of, words};
use crate::{
    mcp::{Offerings, Session},
    runtime,
};

const SECRET_WORDS: &str = "apikey auth authentication authorization bearer cookie credential \
    credentials jwt key passwd password pat secret sig signature token";

/// The endpoint, unless it would put a secret into a manifest.
pub(crate) fn endpoint(url: &str, headers: &BTreeMap<String, String>) -> Result<Endpoint> {
    let endpoint = Endpoint::new(url, headers)?;
    let query: Vec<_> = Url::parse(url)?.query_pairs().into_owned().collect();
    for (name, value) in headers.clone().into_iter().chain(query) {
        ensure!(
            value.contains("${") || !names_secret(&name),
            "the value of {} looks like a secret, and a manifest is no place for one; put it in a variable, and write ${{NAME}} there, in single quotes",
            quoted(&name)
        );
    }
    Ok(endpoint)
}

/// Whether a header or a query parameter of this name is likely to carry a secret.
fn names_secret(name: &str) -> bool {
    any_of(&words(name), SECRET_WORDS)
}

pub(super) fn offerings(endpoint: &Endpoint) -> Result<Offerings> {
    let asked = async {
        let session = Session::connect(endpoint, false).await?;
        let offerings = session.offerings().await;
        session.close().await;
        offerings
    };
    runtime::run(async |stop| {
        stop.run_until_cancelled(asked).await.context(runtime::Interrupted)?
    })
    .context("cannot get the server's tools")
}

/// The member `run` of one of its tools.
pub(super) fn run(endpoint: &Endpoint, tool: &str, definition: Digest) -> Value {
    let mut server = serde_json::Map::from_iter([("url".into(), json!(endpoint.url()))]);
    if !endpoint.headers().is_empty() {
        server.insert("headers".into(), json!(endpoint.headers()));
    }
    server.extend([("tool".into(), json!(tool)), ("definition".into(), json!(definition))]);
    json!({"mcp": server})
}
