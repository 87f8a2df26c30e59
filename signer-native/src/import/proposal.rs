//! Proposes a tool's tier, capabilities and labels from its name, schema and annotations. A hint can be a
//! lie, so it never outweighs a name, and what is not stated is taken at its worst.

use serde_json::{Map, Value};
use toolstamp_verifier::documents::manifest::Tier;

use super::{
    arguments::{Arguments, any_of, words},
    targets::{Targets, Tool, names_repository},
};

const READING: &str = "get list read search find show view describe fetch query diff status log";
const WRITING: &str = "add apply create edit insert post push put save send set update upload";
const DESTROYING: &str = "delete destroy drop erase kill move overwrite purge remove write";
const EXECUTING: &str = "bash eval evaluate exec execute powershell shell spawn terminal";
const PUBLIC: &str = "browser crawl docs news scrape web weather";
const CODE_ARGUMENTS: &str = "cmd command commands script";

/// What is known of a tool's server.
#[derive(Clone, Copy)]
pub(super) struct Setting {
    /// Some tool of it [is hosted](is_hosted).
    pub(super) hosted: bool,
    /// Its command names a folder.
    pub(super) given_folders: bool,
    /// It is known to work on data of its own, with no network.
    pub(super) local: bool,
}

pub(super) struct Proposal {
    pub(super) tier: Tier,
    pub(super) capabilities: Vec<&'static str>,
    pub(super) labels: Vec<&'static str>,
    pub(super) targets: Vec<Value>,
    pub(super) notes: Vec<String>,
}

/// Whether the definition with these members works on a code host.
pub(super) fn is_hosted(members: &Map<String, Value>) -> bool {
    members.get("input_schema").is_some_and(|schema| names_repository(&Arguments::of(schema)))
}

impl Proposal {
    pub(super) fn new(name: &str, members: &Map<String, Value>, setting: Setting) -> Self {
        let Setting { hosted, given_folders, local } = setting;
        let hint = |key| members.get("annotations")?.get(key)?.as_bool();
        let name = words(name);
        let arguments = Arguments::of(members.get("input_schema").unwrap_or(&Value::Null));
        let executes = any_of(&name, EXECUTING)
            || arguments.found.iter().any(|argument| any_of(&argument.words, CODE_ARGUMENTS));
        let (named_to_read, named_to_write) = purpose(&name);
        let writes = executes || named_to_write || !hint("readOnlyHint").unwrap_or(named_to_read);
        let destroys = any_of(&name, DESTROYING) || hint("destructiveHint") != Some(false);

        let mut targets = Targets::propose(&Tool { name: &name, writes, hosted }, &arguments);
        let files = executes || given_folders || targets.has("path");
        let addressed = hosted || targets.has("url") || targets.has("host");
        let network = executes || addressed || hint("openWorldHint").unwrap_or(!files && !local);
        if executes {
            targets
                .notes
                .push("it seems to run commands or code, which no target can limit".into());
        }
        if writes && hint("readOnlyHint") == Some(true) {
            targets.notes.push("it claims to be read-only, and does not look it".into());
        }

        let tier = match (writes, network) {
            _ if executes => Tier::Critical,
            (true, true) if any_of(&name, "delete destroy drop purge") => Tier::Critical,
            (true, _) if network || destroys => Tier::High,
            (false, false) if hint("readOnlyHint").is_some() => Tier::Low,
            _ => Tier::Medium,
        };
        let capabilities = [
            ("exec", executes),
            ("fs.read", files),
            ("fs.write", files && writes),
            ("net.read", network),
            ("net.write", network && writes),
            ("data.read", !files && !network),
            ("data.write", !files && !network && writes),
        ];
        let capabilities = capabilities.iter().filter(|(_, has)| *has).map(|(name, _)| *name);
        // Whatever comes over the network may be a stranger's words. An account's data is private
        // even there, which is what a tool that is given no address mostly reaches.
        let is_public = targets.has("url") || targets.has("host") || any_of(&name, PUBLIC);
        let tells = executes || named_to_read || !writes;
        let labels =
            [("untrusted", network), ("private", tells && (executes || !network || !is_public))];
        Self {
            labels: labels.iter().filter(|(_, has)| *has).map(|(name, _)| *name).collect(),
            tier,
            capabilities: capabilities.collect(),
            targets: targets.list,
            notes: targets.notes,
        }
    }
}

/// Whether a name says that the tool reads, and whether that it writes. After a reading verb, a
/// word such as `post` is the thing read, unless the name joins two verbs.
fn purpose(name: &[String]) -> (bool, bool) {
    let reads = name.chunks(1).position(|word| any_of(word, READING));
    let verbs = reads.filter(|_| !any_of(name, "and or")).and_then(|at| name.get(..at));
    (reads.is_some(), any_of(name, DESTROYING) || any_of(verbs.unwrap_or(name), WRITING))
}
