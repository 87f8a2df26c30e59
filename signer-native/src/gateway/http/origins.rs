//! Keeps web pages out: one on another origin, and one whose own name was pointed at the gateway.

use http::{HeaderMap, header};
use url::{Host, Url};

use super::refusal::Refusal;

pub(super) struct Origins {
    /// Where clients reach the gateway.
    pub(super) url: Url,
    pub(super) others: Vec<String>,
}

impl Origins {
    /// Only a name can be pointed somewhere else, so any address will do as the `Host`.
    pub(super) fn check(&self, headers: &HeaderMap) -> Result<(), Refusal> {
        let host = headers.get(header::HOST).and_then(|host| host.to_str().ok());
        let asked = host.and_then(|host| Url::parse(&format!("http://{host}")).ok());
        let is_ours = |asked: &Url| match asked.host() {
            Some(Host::Domain(name)) => name == "localhost" || Some(name) == self.url.host_str(),
            address => address.is_some(),
        };
        let Some(asked) = asked.filter(is_ours) else {
            return Err(Refusal::forbidden("the Host is not this gateway's; --url gives its name"));
        };
        let Some(origin) = headers.get(header::ORIGIN) else { return Ok(()) };
        let own = [&asked, &self.url].map(|url| url.origin().ascii_serialization());
        let is_origin = |one: &String| one.as_bytes().eq_ignore_ascii_case(origin.as_bytes());
        match own.iter().chain(&self.others).any(is_origin) {
            true => Ok(()),
            false => Err(Refusal::forbidden("the Origin is not allowed; --allow-origin adds one")),
        }
    }
}
