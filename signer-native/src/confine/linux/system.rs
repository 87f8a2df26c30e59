//! What every tool is given of the system.

use std::{fs, path::PathBuf};

/// What programs need in order to run. /etc is not here whole, since it also holds private keys
/// and password hashes, which a tool that root starts could read.
const FILES: &str = "\
    /bin /lib /lib32 /lib64 /nix/store /sbin /usr /sys/devices/system/cpu \
    /etc/alternatives /etc/ca-certificates /etc/crypto-policies /etc/fonts /etc/gai.conf \
    /etc/gitconfig /etc/group /etc/host.conf /etc/hosts /etc/ld.so.cache /etc/localtime \
    /etc/mime.types /etc/nsswitch.conf /etc/os-release /etc/passwd /etc/pki/ca-trust \
    /etc/pki/java /etc/pki/tls/cert.pem /etc/pki/tls/certs /etc/pki/tls/openssl.cnf \
    /etc/protocols /etc/resolv.conf /etc/services /etc/ssl/cert.pem /etc/ssl/certs \
    /etc/ssl/openssl.cnf /etc/terminfo /etc/timezone";

/// Distributions move parts of these runtimes to folders of /etc that are named for the version.
const RUNTIMES: [&str; 2] = ["java", "python3"];

/// A tool has no controlling terminal, so /dev/tty can only be one that it opened for itself.
pub(super) const DEVICES: [&str; 6] =
    ["/dev/full", "/dev/null", "/dev/random", "/dev/tty", "/dev/urandom", "/dev/zero"];

const LINKS: [(&str, &str); 5] = [
    ("/dev/fd", "/proc/self/fd"),
    ("/dev/ptmx", "pts/ptmx"),
    ("/dev/stdin", "/proc/self/fd/0"),
    ("/dev/stdout", "/proc/self/fd/1"),
    ("/dev/stderr", "/proc/self/fd/2"),
];

pub(super) fn files() -> impl Iterator<Item = PathBuf> {
    let settings = fs::read_dir("/etc").into_iter().flatten().flatten().filter(|entry| {
        RUNTIMES.iter().any(|runtime| entry.file_name().to_string_lossy().starts_with(runtime))
    });
    FILES.split(' ').map(PathBuf::from).chain(settings.map(|entry| entry.path()))
}

pub(super) fn links() -> impl Iterator<Item = (PathBuf, PathBuf)> {
    LINKS.into_iter().map(|(link, text)| (link.into(), text.into()))
}
