//! Files, locks and the clock.

pub(crate) mod approvals;
pub(crate) mod clock;
pub(crate) mod disk;
mod dropped;
pub(crate) mod files;
pub(crate) mod git;
pub(crate) mod home;
pub(crate) mod logins;
pub(crate) mod places;
pub(crate) mod project;
pub(crate) mod tokens;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// No code panics while it holds one of these locks, so there is no poison to respect.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
