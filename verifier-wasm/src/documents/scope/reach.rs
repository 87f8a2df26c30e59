//! What the operating system should let a tool's process do.

use super::{Resolver, Scope, path::Paths};
use crate::documents::manifest::{Access, Manifest};

/// The scope, cut down to a tool's capabilities. Every path is absolute.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Reach {
    /// What may be read.
    pub read: Vec<String>,
    /// What may be read and written.
    pub write: Vec<String>,
    /// What may be neither read nor written, even below those.
    pub denied: Vec<String>,
    /// What may not be written, even below those.
    pub protected: Vec<String>,
    /// Whether the network may be used.
    pub network: bool,
    /// Whether the tool must not start with less than all of this enforced.
    pub required: bool,
}

impl Reach {
    pub(crate) fn of(
        manifest: &Manifest,
        scope: Option<&Scope>,
        required: bool,
        resolver: &mut Resolver<'_>,
    ) -> Result<Self, String> {
        let has = |name: &str| manifest.capabilities.iter().any(|capability| capability == name);
        let network = has("net") || manifest.capabilities.iter().any(|c| c.starts_with("net."));
        let mut reach = Self { network, required, ..Self::default() };
        let Some(scope) = scope else {
            return Ok(Self { protected: resolver.protected()?, ..reach });
        };
        let paths = Paths::of(scope, true, resolver)?;
        for (path, access) in paths.allowed {
            if has("fs.write") && access == Access::Write {
                reach.write.push(path);
            } else if has("fs.write") || has("fs.read") {
                reach.read.push(path);
            }
        }
        for withheld in paths.withheld {
            match withheld.from {
                Access::Read => reach.denied.push(withheld.path),
                Access::Write => reach.protected.push(withheld.path),
            }
        }
        Ok(reach)
    }
}
