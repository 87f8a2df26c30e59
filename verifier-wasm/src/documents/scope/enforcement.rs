//! Whether a system that offers less than the whole sandbox can still hold one tool.

use serde::{Deserialize, Serialize};

use super::{Restriction, Withheld};
use crate::{base::text::quoted, documents::manifest::Access};

/// How much of a tool's reach the operating system can hold it to.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Enforcement {
    /// None of it.
    Nothing,
    /// It can grant folders, but take nothing out of one, and cannot hold a tool to its proxy.
    WholeFolders,
    /// All of it, except that a tool can make a withheld path that does not exist yet.
    ExistingPaths,
    /// All of it.
    Whole,
}

impl Enforcement {
    /// Something that a tool could do all the same, in words, if it has these folders.
    pub fn leaves_open<'a>(
        self,
        withheld: &Withheld,
        given: impl IntoIterator<Item = (&'a str, Access)>,
        has_proxy: bool,
    ) -> Option<String> {
        let inside = |(folder, access): (&str, Access)| {
            let least = match (self, access) {
                (Self::ExistingPaths, Access::Read) => return None,
                (_, Access::Read) => Restriction::Denied,
                (_, Access::Write) => Restriction::Code,
            };
            let mut patterns = withheld.patterns().reaching_into(folder).iter();
            let matched = patterns.find(|pattern| Restriction::refusing(pattern.from) >= least);
            let named = || withheld.place_inside(folder, least).map(Into::into);
            let what: String = matched.map(|pattern| pattern.glob()).or_else(named)?;
            Some(format!("{access} {}", quoted(&what)))
        };
        match self {
            Self::Nothing => Some("read and write all that you can".into()),
            Self::WholeFolders if has_proxy => Some("reach hosts outside the scope".into()),
            Self::WholeFolders | Self::ExistingPaths => given.into_iter().find_map(inside),
            Self::Whole => None,
        }
    }
}
