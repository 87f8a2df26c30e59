//! Has the kernel hold a tool to its reach.
//!
//! Three processes take part. The *warden* is this binary started again: it owns the temporary
//! folder and ends the tool when the socket to its parent closes, for whatever reason. It forks the
//! *keeper*, which confines itself, starts the *tool* and reports on it. Both have one thread, so
//! the set-up is ordinary code and not a closure between `fork` and `exec`.

mod keeper;
mod launch;
mod limits;
#[cfg(target_os = "linux")]
#[path = "linux/mod.rs"]
mod platform;
#[cfg(not(target_os = "linux"))]
#[path = "other.rs"]
mod platform;
mod process;
mod protocol;
mod proxy;
mod warden;

use std::{
    env,
    io::{self, BufRead, BufReader, Write},
    process::Stdio,
    sync::LazyLock,
};

pub(crate) use launch::{Launch, environment, find_program};
pub(crate) use process::{Pipes, Process};
pub(crate) use protocol::{Exit, Plan, WardenReport};
pub(crate) use warden::{command, run_if_warden};

/// Whether this system can hold a tool to all of its reach.
pub(crate) fn available() -> bool {
    static AVAILABLE: LazyLock<bool> = LazyLock::new(|| rehearse().unwrap_or(false));
    *AVAILABLE
}

/// Confines a keeper that has no tool to start. Versions and settings would not tell: a security
/// module or a container may refuse any one step.
fn rehearse() -> io::Result<bool> {
    let plan = Plan {
        root: "/".into(),
        temp_parent: env::temp_dir(),
        namespaces: true,
        required: true,
        ..Plan::default()
    };
    let (mut command, mut socket) = command()?;
    let mut warden = command.stdin(Stdio::null()).stdout(Stdio::null()).spawn()?;
    drop(command);
    let mut line = String::new();
    let asked = (socket.write_all(&plan.to_line()?))
        .and_then(|()| BufReader::new(socket).read_line(&mut line));
    warden.wait()?;
    asked?;
    Ok(matches!(serde_json::from_str(&line)?, WardenReport::Started { .. }))
}
