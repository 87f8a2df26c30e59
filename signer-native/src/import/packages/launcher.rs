//! Reads the command lines of `npx` and `uvx`.

use std::path::Path;

use super::{Installer, Wanted, npm, uv};

/// These change how a launcher fetches, and not what.
const IDLE_OPTIONS: [&str; 8] =
    ["-y", "--yes", "-q", "--quiet", "--silent", "--prefer-online", "--isolated", "--refresh"];

/// A package from a registry, and the arguments for its program.
#[derive(Debug, PartialEq, Eq)]
pub(in crate::import) struct Launched {
    pub(in crate::import) wanted: Wanted,
    pub(in crate::import) arguments: Vec<String>,
}

impl Launched {
    /// `None` for another program, an option that is not known here, or a package from elsewhere.
    pub(in crate::import) fn read(command: &[String]) -> Option<Self> {
        let (program, rest) = command.split_first().filter(|(name, _)| !name.starts_with('.'))?;
        let (installer, rest) = match (program.rsplit('/').next()?, rest) {
            ("npx", _) => (Installer::Npm, rest),
            ("uvx", _) => (Installer::Uv, rest),
            ("uv", [tool, run, rest @ ..]) if tool == "tool" && run == "run" => {
                (Installer::Uv, rest)
            }
            _ => return None,
        };
        let (mut words, mut own, mut others, mut python) = (rest.iter(), vec![], vec![], None);
        let named = loop {
            let word = words.next()?;
            let (option, joined) =
                word.split_once('=').map_or((&**word, None), |(o, v)| (o, Some(v)));
            let mut value =
                || joined.or_else(|| words.next().map(String::as_str)).map(String::from);
            match (installer, option) {
                _ if !word.starts_with('-') => break word.clone(),
                _ if IDLE_OPTIONS.contains(&option) || word == "--" => {}
                (Installer::Npm, "-p" | "--package") | (Installer::Uv, "--from") => {
                    own.push(value()?)
                }
                (Installer::Uv, "-w" | "--with") => others.push(value()?),
                (Installer::Uv, "-p" | "--python") => python = Some(value()?),
                _ => return None,
            }
        };
        let (mut packages, program) =
            if own.is_empty() { (vec![named], None) } else { (own, Some(named)) };
        packages.extend(others);
        let packages = packages.iter().map(|package| match installer {
            Installer::Npm => npm::requirement(package),
            Installer::Uv => uv::requirement(package),
        });
        let wanted =
            Wanted { installer, packages: packages.collect::<Option<_>>()?, program, python };
        Some(Self { wanted, arguments: words.cloned().collect() })
    }
}

/// The program that `npx` would take from the project's own packages, as it does for a bare name.
pub(in crate::import) fn in_project(wanted: &Wanted, root: &Path) -> Option<String> {
    let is_bare =
        wanted.installer == Installer::Npm && wanted.packages == [npm::name(wanted.own())];
    let by_name =
        format!("{}/.bin/{}", npm::TREE, wanted.program.as_deref().unwrap_or(wanted.own()));
    let found = || Some(by_name).filter(|path| root.join(path).is_file());
    found().or_else(|| npm::program(wanted, root).ok()).filter(|_| is_bare)
}

#[cfg(test)]
mod tests {
    use super::Launched;

    fn read(command: &str) -> Option<String> {
        let words: Vec<_> = command.split(' ').map(String::from).collect();
        let Launched { wanted, arguments } = Launched::read(&words)?;
        let program = wanted.program.unwrap_or_default();
        Some(format!("{}|{program}|{}", wanted.packages.join(" "), arguments.join(" ")))
    }

    #[test]
    fn the_packages_are_told_from_the_options_and_the_arguments() {
        for (command, expected) in [
            ("npx -y @a/b@latest -y .", "@a/b@latest||-y ."),
            ("/opt/node/bin/npx --package=a -p b c d", "a b|c|d"),
            ("uvx a@1.2 --db x", "a==1.2||--db x"),
            ("uvx --with mcp<2 --from a[all]>=1 b", "a[all]>=1 mcp<2|b|"),
            ("uv tool run a@latest", "a||"),
        ] {
            assert_eq!(read(command).as_deref(), Some(expected), "{command}");
        }
    }

    #[test]
    fn what_no_registry_has_is_left_to_the_launcher() {
        for command in [
            "npx github:a/b",
            "npx a/b",
            "npx ./a",
            "npx a@file:../a",
            "npx -p --registry=x a",
            "npx --node-options=x a",
            "npx -y",
            "uvx --from git+https://example.test/a a",
            "uvx --with -e a",
            "uv run a",
        ] {
            assert_eq!(read(command), None, "{command}");
        }
    }
}
