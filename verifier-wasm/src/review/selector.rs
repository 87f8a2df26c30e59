//! Names a group of tools in a review.

use serde::{Deserialize, de::value::StrDeserializer};

use crate::{base::glob, documents::manifest::Tier};

/// A tool's name, a server's, or a pattern with `*`, and after a colon perhaps a tier.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Selector {
    pattern: String,
    tier: Option<Tier>,
}

impl std::str::FromStr for Selector {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (pattern, tier) = text.split_once(':').map_or((text, None), |(p, t)| (p, Some(t)));
        let read = |tier| Tier::deserialize(StrDeserializer::<serde::de::value::Error>::new(tier));
        let tier = tier.map(read).transpose();
        let tier = tier.map_err(|_| "after the colon comes low, medium, high or critical")?;
        Ok(Self { pattern: pattern.into(), tier })
    }
}

impl Selector {
    /// Whether it covers the document of this name and tier. `git` covers `git__git_log`.
    pub fn covers(&self, name: &str, tier: Option<Tier>) -> bool {
        let server = name.split_once("__").map(|(server, _)| server);
        (glob::matches(&self.pattern, name) || server == Some(&self.pattern))
            && (self.tier.is_none() || self.tier == tier)
    }

    /// The same names, whatever their tier.
    pub fn for_any_tier(&self) -> Self {
        Self { pattern: self.pattern.clone(), tier: None }
    }
}

impl std::fmt::Display for Selector {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.pattern)?;
        self.tier.map_or(Ok(()), |tier| write!(f, ":{tier}"))
    }
}
