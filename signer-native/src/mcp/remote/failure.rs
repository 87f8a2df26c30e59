//! Why a request to a remote server got no answer. A model may read these, so none holds a secret.

use reqwest::StatusCode;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Failure {
    /// Nothing was sent.
    #[error("cannot connect to {url}: {cause}")]
    Unreachable { url: String, cause: String },
    /// Nothing was sent.
    #[error("{0:#}")]
    NoCredentials(anyhow::Error),
    #[error("the server answered {status}{detail}; {advice}")]
    Unauthorized { status: StatusCode, detail: String, advice: String, challenge: Option<String> },
    #[error("the server answered 429 Too Many Requests{detail}; try again {when}")]
    RateLimited { detail: String, when: String },
    #[error("the server redirects to {0}, which is not followed; if it has moved, import it again")]
    Redirected(String),
    #[error("the server has ended the session{0}; try again, which starts a new one")]
    SessionEnded(String),
    #[error("the server answered {status}{detail}")]
    Status { status: StatusCode, detail: String },
    #[error(
        "the connection ended before the answer came ({0}); the server may have acted, so the request is not sent again"
    )]
    Dropped(String),
    #[error("the server's answer cannot be used: {0}")]
    Unusable(String),
}

impl Failure {
    /// Whether a server of the older generation might answer the stateless greeting like this.
    pub(crate) fn may_mean_older_server(&self) -> bool {
        matches!(self, Self::Status { .. } | Self::Dropped(_) | Self::Unusable(_))
    }
}

/// The innermost cause, which names the fault and never the URL, where a secret may be.
pub(super) fn cause(error: impl Into<anyhow::Error>) -> String {
    error.into().root_cause().to_string()
}
