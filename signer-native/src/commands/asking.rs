//! Puts the question of an ask rule to the person at the terminal.

use std::io::{self, IsTerminal};

use tokio::{
    sync::{mpsc, oneshot},
    task::spawn_blocking,
};
use toolstamp_verifier::project::Asked;

use crate::terminal;

/// Where to send questions, if a person is there to answer.
pub(super) fn at_the_terminal() -> Option<mpsc::Sender<(Asked, oneshot::Sender<bool>)>> {
    if !io::stdin().is_terminal() || !io::stderr().is_terminal() {
        return None;
    }
    let (ask, mut questions) = mpsc::channel::<(Asked, oneshot::Sender<bool>)>(1);
    spawn_blocking(move || {
        while let Some((question, reply)) = questions.blocking_recv() {
            terminal::message(format_args!("{}\nAllow this one call? [y/N]", question.text));
            let mut line = String::new();
            if let Ok(1..) = io::stdin().read_line(&mut line) {
                // The call may have been cancelled meanwhile.
                let _ = reply.send(matches!(line.trim().to_lowercase().as_str(), "y" | "yes"));
            }
        }
    });
    Some(ask)
}
