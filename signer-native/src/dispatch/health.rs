//! Starts each server as a call would, and calls nothing.

use std::{collections::HashMap, time::Duration};

use anyhow::{Context, Error, Result};
use tokio::time::timeout;
use toolstamp_verifier::{
    Reason,
    gate::{Clearance, Served},
};

use super::{Dispatcher, server_key::ServerKey};

/// Far more than a client would wait.
const PATIENCE: Duration = Duration::from_secs(60);

/// How a tool would fare.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Health {
    Ready,
    /// The gate does not offer it: the reason, and the sentence that says why.
    Withheld(Reason, String),
    /// Its server lists another definition, or none.
    Changed,
    /// Why its server gave no list.
    Down(String),
}

impl Dispatcher {
    /// Every tool of the project, by name.
    pub(crate) async fn check_up(&self, agent: &str) -> Result<Vec<(String, Health)>> {
        let offers = self.gate.keeper().clearances(agent).map_err(Error::msg)?;
        let (mut found, mut listings) = (Vec::new(), HashMap::new());
        for (name, offer) in offers {
            let tool: Clearance = match offer {
                Ok(tool) => tool,
                Err(decision) => {
                    found.push((name, Health::Withheld(decision.reason, decision.detail)));
                    continue;
                }
            };
            let upstream = tool.manifest().run.as_ref().and_then(|run| run.upstream());
            let (Some(server_key), Some(upstream)) = (ServerKey::of(&tool), upstream) else {
                found.push((name, Health::Ready));
                continue;
            };
            let method = tool.manifest().method();
            let server_key = (server_key, method);
            if !listings.contains_key(&server_key) {
                let asked = timeout(PATIENCE, async {
                    self.pool.get(&tool).await?.listing_of(method).await
                });
                let listing = asked.await.context("it did not answer within a minute").flatten();
                listings.insert(server_key.clone(), listing.map_err(|error| format!("{error:#}")));
            }
            found.extend(listings.get(&server_key).map(|listing| match listing {
                Ok(listing)
                    if listing.served(tool.manifest())
                        == Served::Definition(upstream.definition) =>
                {
                    (name, Health::Ready)
                }
                Ok(_) => (name, Health::Changed),
                Err(cause) => (name, Health::Down(cause.clone())),
            }));
        }
        Ok(found)
    }
}
