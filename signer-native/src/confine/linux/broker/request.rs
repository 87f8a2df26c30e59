//! The system calls that give something a new name, read from the caller's registers.

use std::{
    ffi::OsStr,
    os::{fd::OwnedFd, unix::ffi::OsStrExt},
    path::PathBuf,
};

use anyhow::Result;
use rustix::fs::{AtFlags, Mode, OFlags, RenameFlags, ResolveFlags};
use seccompiler::SeccompCmpOp::MaskedEq;

use super::caller::{Caller, Named};
use crate::confine::platform::filter::{Calls, rule};

/// The size of `struct open_how`.
const HOW_BYTES: usize = 24;
/// The size of `struct sockaddr_un`.
const ADDRESS_BYTES: usize = 110;

pub(super) enum Request {
    Open(Named, OFlags, Mode),
    Folder(Named, Mode),
    /// A file of the type that the mode gives, such as a pipe.
    Node(Named, u32),
    /// The link's text, and its place.
    Symlink(PathBuf, Named),
    Link(Named, Named, AtFlags),
    Rename(Named, Named, RenameFlags),
    Bind(OwnedFd, Named),
    /// An io_uring would make files without asking, and be refused. Programs do without one.
    Ring,
}

/// The calls that the filter hands over.
pub(super) fn calls() -> Result<Calls> {
    use libc::*;
    let creating = |index| rule([(index, MaskedEq(O_CREAT.unsigned_abs().into()), O_CREAT)]);
    let mut calls = Calls::from([(SYS_openat, vec![creating(2)?])]);
    let mut always = vec![SYS_openat2, SYS_mkdirat, SYS_mknodat, SYS_symlinkat, SYS_linkat];
    always.extend([SYS_renameat2, SYS_bind, SYS_io_uring_setup]);
    always.extend(RENAMEAT);
    #[cfg(target_arch = "x86_64")]
    {
        calls.insert(SYS_open, vec![creating(1)?]);
        always.extend([SYS_creat, SYS_mkdir, SYS_mknod, SYS_symlink, SYS_link, SYS_rename]);
    }
    calls.extend(always.into_iter().map(|number| (number, Vec::new())));
    Ok(calls)
}

/// Newer architectures have only `renameat2`, and libc names this one on few.
const RENAMEAT: Option<i64> = if cfg!(target_arch = "x86_64") {
    Some(264)
} else if cfg!(target_arch = "aarch64") {
    Some(38)
} else {
    None
};

impl Request {
    /// `None` for a call that makes no name, or that the kernel will refuse.
    pub(super) fn read(caller: &Caller<'_>, call: &libc::seccomp_data) -> Option<Self> {
        let [a, b, c, d, e, _] = call.args;
        let at = |from: u64, address| {
            Some(Named {
                from: from as i32,
                text: caller.text(address)?,
                resolve: ResolveFlags::empty(),
            })
        };
        let mode = |bits: u64| Mode::from_raw_mode(bits as u32 & 0o7777);
        let open = |named, flags: u64, bits| {
            let flags = OFlags::from_bits_retain(flags as u32);
            let creates = flags.contains(OFlags::CREATE) && !flags.contains(OFlags::PATH);
            creates.then(|| Self::Open(named, flags, mode(bits)))
        };
        #[cfg(target_arch = "x86_64")]
        let here = |address| at(libc::AT_FDCWD as u64, address);
        Some(match i64::from(call.nr) {
            libc::SYS_openat => open(at(a, b)?, c, d)?,
            libc::SYS_openat2 => {
                let how = caller.bytes(c, HOW_BYTES)?;
                let (&[flags, bits, resolve], _) = how.as_chunks() else { return None };
                let [flags, bits, resolve] = [flags, bits, resolve].map(u64::from_ne_bytes);
                open(
                    Named { resolve: ResolveFlags::from_bits(resolve)?, ..at(a, b)? },
                    flags,
                    bits,
                )?
            }
            libc::SYS_mkdirat => Self::Folder(at(a, b)?, mode(c)),
            libc::SYS_mknodat => Self::Node(at(a, b)?, c as u32),
            libc::SYS_symlinkat => Self::Symlink(caller.text(a)?, at(b, c)?),
            libc::SYS_linkat => Self::Link(at(a, b)?, at(c, d)?, AtFlags::from_bits(e as u32)?),
            libc::SYS_renameat2 => {
                Self::Rename(at(a, b)?, at(c, d)?, RenameFlags::from_bits(e as u32)?)
            }
            number if Some(number) == RENAMEAT => {
                Self::Rename(at(a, b)?, at(c, d)?, RenameFlags::empty())
            }
            libc::SYS_bind => {
                let text = socket_path(&caller.bytes(b, ADDRESS_BYTES.min(c as u32 as usize))?)?;
                let named = Named { from: libc::AT_FDCWD, text, resolve: ResolveFlags::empty() };
                Self::Bind(caller.socket(a as i32)?, named)
            }
            libc::SYS_io_uring_setup => Self::Ring,
            #[cfg(target_arch = "x86_64")]
            libc::SYS_open => open(here(a)?, b, c)?,
            #[cfg(target_arch = "x86_64")]
            libc::SYS_creat => {
                Self::Open(here(a)?, OFlags::CREATE | OFlags::WRONLY | OFlags::TRUNC, mode(b))
            }
            #[cfg(target_arch = "x86_64")]
            libc::SYS_mkdir => Self::Folder(here(a)?, mode(b)),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_mknod => Self::Node(here(a)?, b as u32),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_symlink => Self::Symlink(caller.text(a)?, here(b)?),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_link => Self::Link(here(a)?, here(b)?, AtFlags::empty()),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_rename => Self::Rename(here(a)?, here(b)?, RenameFlags::empty()),
            _ => return None,
        })
    }
}

/// The path in a socket's address, if it is one on the disk.
fn socket_path(address: &[u8]) -> Option<PathBuf> {
    let (family, rest) = address.split_first_chunk()?;
    let path = rest.split(|byte| *byte == 0).next().filter(|path| !path.is_empty())?;
    (i32::from(u16::from_ne_bytes(*family)) == libc::AF_UNIX)
        .then(|| OsStr::from_bytes(path).into())
}
