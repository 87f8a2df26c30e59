//! Signals for a program that runs at the user's terminal.
//!
//! The program, its init, its supervisor and `toolstamp run` are one job, so the terminal sends
//! Ctrl-C, Ctrl-Z and a new size to all four, and only the program acts on them. A signal that is
//! sent to `toolstamp run` alone is queued down the line, which tells it from those.

#![expect(unsafe_code, reason = "no safe interface tells a handler who sent its signal")]

use std::{
    ffi::{c_int, c_void},
    mem, ptr,
    sync::atomic::{AtomicBool, AtomicI32, Ordering},
};

use libc::{SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGTTIN, SIGTTOU};

const RELAYED: [c_int; 8] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGTTIN, SIGTTOU, SIGCONT];

static CHILD: AtomicI32 = AtomicI32::new(0);
/// A signal that came before the child was known.
static EARLY: AtomicI32 = AtomicI32::new(0);
static IS_FIRST: AtomicBool = AtomicBool::new(false);

/// From now on this process passes signals to its child. `is_first` in the process that the user
/// started. A child of 0 is yet to come, and gets the signal then.
pub(crate) fn relay_signals(child: i32, is_first: bool) {
    CHILD.store(child, Ordering::SeqCst);
    IS_FIRST.store(is_first, Ordering::SeqCst);
    RELAYED.into_iter().for_each(install);
    Some(EARLY.swap(0, Ordering::SeqCst)).into_iter().filter(|early| *early != 0).for_each(relay);
}

/// Sends a signal down the line.
pub(crate) fn relay(signal: c_int) {
    let child = CHILD.load(Ordering::SeqCst);
    if child > 0 {
        // SAFETY: the call is async-signal-safe, and nothing reads the pointer.
        unsafe { libc::sigqueue(child, signal, libc::sigval { sival_ptr: ptr::null_mut() }) };
    } else {
        EARLY.store(signal, Ordering::SeqCst);
    }
}

/// Has this process suffer the signal that stopped or ended the program, so that the user's shell
/// sees the same. It returns when the job is continued.
pub(crate) fn mirror(signal: c_int) {
    // A script that started this one must stop with it, or the shell would go on waiting.
    let whom = if signal == SIGTSTP { 0 } else { rustix::process::getpid().as_raw_pid() };
    // SAFETY: neither call touches memory, and no handler is installed.
    unsafe {
        libc::signal(signal, libc::SIG_DFL);
        libc::kill(whom, signal);
    }
    RELAYED.into_iter().for_each(install);
}

fn install(signal: c_int) {
    // SAFETY: zeroes are a valid action with an empty mask, and `handle` is async-signal-safe.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        action.sa_sigaction = handle as *const () as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART;
        libc::sigaction(signal, &action, ptr::null_mut());
    }
}

extern "C" fn handle(signal: c_int, sent: *mut libc::siginfo_t, _: *mut c_void) {
    // SAFETY: with SA_SIGINFO the kernel passes a valid pointer.
    let how = unsafe { (*sent).si_code };
    if how == libc::SI_QUEUE || (IS_FIRST.load(Ordering::SeqCst) && how != libc::SI_KERNEL) {
        relay(signal);
    }
}
