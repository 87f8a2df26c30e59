//! What widely used servers need, where neither their commands nor their tools tell.

use toolstamp_verifier::documents::manifest::Access;

pub(super) struct Known {
    /// Its package or its program has one of these in its name.
    names: &'static [&'static str],
    /// It uses no network, whatever its tools leave unsaid.
    pub(super) is_local: bool,
    /// These hold unless the user gives the variable.
    pub(super) values: &'static [(&'static str, &'static str)],
    pub(super) paths: &'static [(&'static str, Access)],
    /// The file that it stores its data in when its command names none.
    pub(super) store: Option<&'static str>,
    /// What it writes into its own package when it runs by itself.
    pub(super) litter: &'static [&'static str],
    pub(super) note: Option<&'static str>,
}

const UNKNOWN: Known = Known {
    names: &[],
    is_local: false,
    values: &[],
    paths: &[],
    store: None,
    litter: &[],
    note: None,
};

/// Where Playwright keeps its browsers, below the home folder.
const BROWSERS: &str = "${home}/.cache/ms-playwright";

const SERVERS: [Known; 5] = [
    Known {
        names: &["server-memory"],
        is_local: true,
        values: &[("MEMORY_FILE_PATH", "${data}/memory.jsonl")],
        litter: &["dist/memory.json*"],
        note: Some(
            "to keep what it has learnt so far, copy its memory.jsonl to where MEMORY_FILE_PATH says",
        ),
        ..UNKNOWN
    },
    Known {
        names: &["server-sqlite"],
        is_local: true,
        store: Some("sqlite_mcp_server.db"),
        ..UNKNOWN
    },
    Known { names: &["server-time", "server-sequential-thinking"], is_local: true, ..UNKNOWN },
    // A commit bears the name that the user has given git.
    Known {
        names: &["mcp-server-git"],
        is_local: true,
        values: &[("HOME", "${home}")],
        paths: &[
            ("${home}/.gitconfig", Access::Read),
            ("${home}/.config/git/config", Access::Read),
        ],
        ..UNKNOWN
    },
    Known {
        names: &["playwright-mcp", "@playwright/mcp"],
        values: &[("PLAYWRIGHT_BROWSERS_PATH", BROWSERS)],
        paths: &[
            (BROWSERS, Access::Read),
            ("/opt/google/chrome", Access::Read),
            ("/etc/chromium", Access::Read),
            ("/etc/chromium.d", Access::Read),
        ],
        ..UNKNOWN
    },
];

/// `code` names the server's package, program or script.
pub(super) fn server(code: &str) -> &'static Known {
    let code = code.replace('_', "-");
    let is_named = |name: &&str| {
        code.split(name)
            .skip(1)
            .any(|after| !after.starts_with(|c: char| c.is_alphanumeric() || c == '-'))
    };
    SERVERS.iter().find(|known| known.names.iter().any(is_named)).unwrap_or(&UNKNOWN)
}
