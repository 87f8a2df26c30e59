//! Works out what a tool finds at each path.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};

use super::links::{Trace, trace};
use crate::confine::Plan;

/// What programs need in order to run. /etc is not here whole, since it also holds private keys
/// and password hashes, which a tool that root starts could read.
const SYSTEM: &str = "\
    /bin /lib /lib32 /lib64 /nix/store /sbin /usr /sys/devices/system/cpu \
    /etc/alternatives /etc/ca-certificates /etc/crypto-policies /etc/fonts /etc/gai.conf \
    /etc/gitconfig /etc/group /etc/host.conf /etc/hosts /etc/ld.so.cache /etc/localtime \
    /etc/mime.types /etc/nsswitch.conf /etc/os-release /etc/passwd /etc/pki/ca-trust \
    /etc/pki/tls/cert.pem /etc/pki/tls/certs /etc/pki/tls/openssl.cnf /etc/protocols \
    /etc/resolv.conf /etc/services /etc/ssl/cert.pem /etc/ssl/certs /etc/ssl/openssl.cnf \
    /etc/terminfo /etc/timezone";

const DEVICES: [&str; 5] = ["/dev/full", "/dev/null", "/dev/random", "/dev/urandom", "/dev/zero"];

const STREAMS: [(&str, &str); 4] = [
    ("/dev/fd", "/proc/self/fd"),
    ("/dev/stdin", "/proc/self/fd/0"),
    ("/dev/stdout", "/proc/self/fd/1"),
    ("/dev/stderr", "/proc/self/fd/2"),
];

/// What is at a path and below it, down to the next entry.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Content {
    /// A folder with nothing but the way to the entries below it.
    Empty,
    /// A file or folder that cannot be read.
    Hidden,
    Read,
    Write,
    /// A read-only file that keeps the content it had at the start.
    Pinned,
    Device,
    /// A new folder in memory.
    Scratch,
    /// The tool's own /proc.
    Processes,
}

/// No path here has a link in it. A folder sorts before what it holds.
pub(super) struct Layout {
    pub(super) entries: BTreeMap<PathBuf, Content>,
    /// The links by which the entries are also known.
    pub(super) links: BTreeMap<PathBuf, PathBuf>,
    /// Denied and protected paths inside writable folders.
    pub(super) guarded: BTreeSet<PathBuf>,
    /// The writable folders and links on the way to a denied or protected path. Moving one would
    /// carry that path to a name that the next call does not guard.
    pub(super) anchors: BTreeSet<PathBuf>,
}

impl Layout {
    /// Each step overrides those before it.
    pub(super) fn new(plan: &Plan, temp: &Path) -> Result<Self> {
        let mut layout = Self {
            entries: BTreeMap::from([("/".into(), Content::Empty)]),
            links: STREAMS.into_iter().map(|(link, text)| (link.into(), text.into())).collect(),
            guarded: BTreeSet::new(),
            anchors: BTreeSet::new(),
        };
        let (denied, protected) = (traces(&plan.denied)?, traces(&plan.protected)?);
        let is_denied = |path: &Path| denied.iter().any(|denied| path.starts_with(&denied.real));

        let mut granted = layout.granted(plan)?;
        granted.retain(|(path, _)| !is_denied(path));
        for path in SYSTEM.split(' ') {
            let real = layout.follow(Path::new(path))?;
            layout.grant(real, Content::Read);
        }
        // A project in /usr/src is no system file.
        if !granted.iter().any(|(path, _)| plan.root.starts_with(path)) {
            layout.entries.insert(plan.root.clone(), Content::Empty);
        }
        for (path, access) in granted {
            layout.grant(path, access);
        }
        for way in denied.iter().chain(&protected) {
            layout.anchor(way);
        }
        for way in protected {
            layout.protect(way.real);
        }
        for way in &denied {
            layout.hide(&way.real);
        }
        layout.add_own(plan, temp)?;

        let anchors = std::mem::take(&mut layout.anchors).into_iter();
        layout.anchors = anchors.filter(|path| layout.at(path) == Content::Write).collect();
        Ok(layout)
    }

    /// The entry that governs a path.
    pub(super) fn at(&self, path: &Path) -> Content {
        let nearest = path.ancestors().find_map(|path| self.entries.get(path));
        nearest.copied().unwrap_or(Content::Empty)
    }

    pub(super) fn writable(&self) -> impl Iterator<Item = &PathBuf> {
        self.entries.iter().filter(|(_, entry)| **entry == Content::Write).map(|(path, _)| path)
    }

    /// The scope's paths, the manifest's and the program, with folders before their contents.
    fn granted(&mut self, plan: &Plan) -> Result<Vec<(PathBuf, Content)>> {
        let mut granted = Vec::new();
        for (judged, extra, access) in [
            (&plan.write, &plan.extra_write, Content::Write),
            (&plan.read, &plan.extra_read, Content::Read),
        ] {
            granted.extend(judged.iter().map(|path| (path.clone(), access)));
            for path in extra {
                let real = self.follow(path)?;
                // Another tool may have made that link, and nobody signed where it leads.
                let links = trace(path)?.links;
                ensure!(
                    real.starts_with(&plan.root)
                        || !links.iter().any(|(link, _)| link.starts_with(&plan.root)),
                    "{} in run.paths is a link out of the project; list {} itself",
                    path.display(),
                    real.display()
                );
                granted.push((real, access));
            }
        }
        if let Some(program) = &plan.program {
            granted.push((self.follow(program)?, Content::Read));
        }
        granted.sort_by(|a, b| a.0.cmp(&b.0));
        Ok(granted)
    }

    /// What a tool has whatever the scope says.
    fn add_own(&mut self, plan: &Plan, temp: &Path) -> Result<()> {
        for (path, _) in &plan.pins {
            let real = self.follow(path)?;
            self.entries.insert(real, Content::Pinned);
        }
        self.grant(temp.to_owned(), Content::Write);
        self.entries.retain(|path, _| !path.starts_with("/proc"));
        self.entries.insert("/proc".into(), Content::Processes);
        self.entries.insert("/dev".into(), Content::Empty);
        self.entries.entry("/dev/shm".into()).or_insert(Content::Scratch);
        self.entries.extend(DEVICES.map(|path| (path.into(), Content::Device)));
        Ok(())
    }

    fn follow(&mut self, path: &Path) -> Result<PathBuf> {
        let Trace { real, links } = traced(path)?;
        self.links.extend(links);
        Ok(real)
    }

    /// Adds no entry that changes nothing: each is a mount, and no rename crosses a mount.
    fn grant(&mut self, path: PathBuf, access: Content) {
        if ![Content::Write, access].contains(&self.at(&path)) {
            if access == Content::Write {
                self.entries.retain(|inner, _| !inner.starts_with(&path));
            }
            self.entries.insert(path, access);
        }
    }

    fn anchor(&mut self, way: &Trace) {
        let stops = way.links.iter().map(|(link, _)| link.as_path()).chain(way.real.parent());
        for path in stops.flat_map(Path::ancestors) {
            if !self.entries.contains_key(path) {
                self.anchors.insert(path.to_owned());
            }
        }
    }

    fn protect(&mut self, path: PathBuf) {
        for (inner, entry) in &mut self.entries {
            if inner.starts_with(&path) && *entry == Content::Write {
                *entry = Content::Read;
            }
        }
        if self.at(&path) == Content::Write {
            self.guarded.insert(path.clone());
            self.entries.insert(path, Content::Read);
        }
    }

    fn hide(&mut self, path: &Path) {
        if self.at(path) == Content::Write {
            self.guarded.insert(path.to_owned());
        }
        if matches!(self.at(path), Content::Read | Content::Write) {
            self.entries.insert(path.to_owned(), Content::Hidden);
        }
        // A protected folder inside a denied one must not show through it.
        for inner in self.guarded.iter().filter(|inner| inner.starts_with(path) && *inner != path) {
            self.entries.remove(inner);
        }
    }
}

fn traces(paths: &[PathBuf]) -> Result<Vec<Trace>> {
    paths.iter().map(|path| traced(path)).collect()
}

fn traced(path: &Path) -> Result<Trace> {
    trace(path).with_context(|| format!("cannot follow the links in {}", path.display()))
}
