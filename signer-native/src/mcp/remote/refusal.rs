//! Puts a response that is no success into words.

use reqwest::{
    Response, StatusCode,
    header::{LOCATION, RETRY_AFTER, WWW_AUTHENTICATE},
};
use rmcp::transport::auth::WWWAuthenticateParams;
use serde_json::Value;
use toolstamp_verifier::text::visible;

use super::{
    Credentials, Failure,
    http::{self, header},
};

const MAX_REFUSAL: usize = 1 << 20;
const MAX_DETAIL_CHARS: usize = 300;

pub(super) async fn refusal(
    response: Response,
    in_session: bool,
    credentials: &Credentials,
) -> Failure {
    let status = response.status();
    let challenges = response.headers().get_all(WWW_AUTHENTICATE).into_iter();
    let challenges: Vec<_> = challenges.filter_map(|value| value.to_str().ok()).collect();
    let challenge = Some(credentials.masker().text(&challenges.join(", ")).into_owned());
    let challenge = challenge.filter(|challenge| !challenge.is_empty());
    let (location, wait) = (header(&response, LOCATION), header(&response, RETRY_AFTER));
    let detail = detail(&http::body(response, MAX_REFUSAL).await.unwrap_or_default(), credentials);
    let wanted =
        challenge.as_ref().map(|text| WWWAuthenticateParams::parse(text, &credentials.url));
    let scopes = wanted.filter(WWWAuthenticateParams::is_insufficient_scope).map(|of| of.scope);
    match status {
        _ if status == StatusCode::UNAUTHORIZED || scopes.is_some() => {
            let advice = credentials.advice(scopes.flatten().as_deref());
            Failure::Unauthorized { status, detail, advice, challenge }
        }
        StatusCode::TOO_MANY_REQUESTS => {
            let seconds = wait.and_then(|wait| wait.parse::<u32>().ok());
            let when = seconds.map_or("later".into(), |seconds| format!("in {seconds} s"));
            Failure::RateLimited { detail, when }
        }
        // The protocol says 404. Servers built on the SDKs' examples say 400.
        StatusCode::NOT_FOUND | StatusCode::BAD_REQUEST if in_session => {
            Failure::SessionEnded(detail)
        }
        _ => match location.and_then(|to| credentials.url.join(&to).ok()) {
            Some(mut to) if status.is_redirection() => {
                to.set_query(None);
                Failure::Redirected(excerpt(to.as_str(), credentials))
            }
            _ => Failure::Status { status, detail },
        },
    }
}

/// The server's own explanation in brackets, if it gave one that is not a web page.
pub(super) fn detail(body: &[u8], credentials: &Credentials) -> String {
    let text = match serde_json::from_slice::<Value>(body) {
        Ok(json) => {
            let places = ["/error/message", "/error_description", "/message", "/detail", "/error"];
            places.iter().find_map(|at| json.pointer(at)?.as_str()).unwrap_or_default().to_owned()
        }
        Err(_) => String::from_utf8_lossy(body).trim().to_owned(),
    };
    if text.is_empty() || text.starts_with('<') {
        return String::new();
    }
    format!(" ({})", excerpt(&text, credentials))
}

/// It is cut only once it is redacted, or the start of a secret could be left.
fn excerpt(text: &str, credentials: &Credentials) -> String {
    let start: String = credentials.masker().text(text).chars().take(MAX_DETAIL_CHARS).collect();
    visible(&start).into_owned()
}
